package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/engine"
	"github.com/postern-dev/postern/gateway/internal/manifest"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	"github.com/postern-dev/postern/gateway/internal/trial"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// mostUnderstudies bounds the compiled Deciders that are kept.
const mostUnderstudies = 256

// understudy takes a recorded Decider's part.
type understudy struct {
	*admit.Decider
	// seesTheSame is set if it is shown what the recorded one was.
	seesTheSame bool
}

// part is all that goes into an understudy.
type part struct{ name, spec, params, via string }

// company has an understudy for each version of a Decider in a recording.
type company struct {
	Options
	engine       *engine.Engine
	understudies map[part]*understudy
	seen         map[string]bool
	// paramsFor is the Decider that has taken Params.
	paramsFor string
}

func newCompany(options Options) *company {
	return &company{Options: options, engine: trial.Offline{}.Engine(), understudies: map[part]*understudy{}, seen: map[string]bool{}}
}

// cast returns who replays a decision, or why nobody can.
func (c *company) cast(record *pb.TapResponse) (u *understudy, skipped string, err error) {
	name, request := record.GetDecision().GetDecider(), record.GetDecision().GetRequest()
	c.seen[name] = true
	replacement, _ := trial.Pick(c.Deciders, []string{name})
	switch {
	case request == nil:
		return nil, "the decider was not called when they were recorded", nil
	case c.Deciders != nil && replacement == nil:
		return nil, name + " is not among the --deciders", nil
	case record.GetRedacted() && jsondoc.Trust(record.GetSpec()).Get("includeSecretValues").IsTrue():
		return nil, name + " saw Secret values, which are not recorded", nil
	case record.GetRedacted() && request.GetPhase() == pb.Phase_PHASE_MUTATE && replacement == nil && c.Params == nil:
		return nil, name + " changes Secrets, so its params are not recorded: give --deciders", nil
	}
	key := part{name, record.GetSpec(), request.GetParams(), request.GetVia().GetSubresource()}
	if u = c.understudies[key]; u == nil {
		if u, err = c.hire(record, replacement); err != nil {
			return nil, "", err
		}
		if len(c.understudies) == mostUnderstudies {
			clear(c.understudies)
		}
		c.understudies[key] = u
	}
	switch {
	case hasSideEffects(u.Decider):
		return nil, name + " has side effects", nil
	case record.GetRedacted() && u.Spec.IncludeSecretValues:
		return nil, name + " wants Secret values, which are not recorded", nil
	}
	return u, "", nil
}

func (c *company) hire(record *pb.TapResponse, replacement []*admit.Decider) (*understudy, error) {
	name := record.GetDecision().GetDecider()
	recorded := jsondoc.Trust(record.GetSpec())
	if recorded.Kind() != jsondoc.Object {
		return nil, errors.New("its spec is missing")
	}
	spec, params := recorded.Clone(), jsondoc.Trust(record.GetDecision().GetRequest().GetParams())
	if replacement != nil {
		spec, params = manifest.SpecOf(replacement[0]), nil
	}
	if c.Params != nil {
		if c.paramsFor = cmp.Or(c.paramsFor, name); c.paramsFor != name {
			return nil, fmt.Errorf("--params cannot be for both this and %s: choose with --decider", c.paramsFor)
		}
		params = c.Params
	}
	if params != nil {
		if err := spec.Set(params, "params"); err != nil {
			return nil, err
		}
	}
	address := cmp.Or(c.Endpoints[name], c.Endpoints[""])
	if address != "" {
		if err := spec.Set(jsondoc.NewString(address), "endpoint", "address"); err != nil {
			return nil, err
		}
		spec.Get("endpoint").DeleteMembers(func(field string, _ *jsondoc.Node) bool { return field != "address" })
	}
	unchanged := func(field string) bool { return jsondoc.Equal(spec.Get(field), recorded.Get(field)) }
	// These have matched already, maybe on something that the recording lacks.
	spec.DeleteMembers(func(field string, _ *jsondoc.Node) bool {
		return (field == "objectSelector" || field == "matchConditions") && unchanged(field)
	})
	// So has a status write's change of metadata.
	if record.GetDecision().GetRequest().GetVia().GetSubresource() == subresource.Status && unchanged("includeSubresources") {
		if err := spec.Set(jsondoc.Trust(`["status"]`), "includeSubresources"); err != nil {
			return nil, err
		}
	}
	d, err := manifest.FromSpec(name, spec)
	if err != nil {
		return nil, err
	}
	if hasSideEffects(d) {
		return &understudy{Decider: d}, nil
	}
	// A recording may come from anyone, and does not get to say whom this machine calls.
	if d.Spec.Endpoint != nil && address == "" && replacement == nil {
		return nil, fmt.Errorf("say where it runs now with --endpoint %s=ADDR, or choose others with --decider", name)
	}
	trial.Offline{Endpoints: map[string]string{name: address}}.Connect(c.engine, d)
	return &understudy{d, unchanged("reads") && unchanged("includeManagedFields")}, nil
}

// unusedNames catches a typing error that would pass for "nothing has changed".
func (c *company) unusedNames() error {
	for _, name := range slices.Concat(c.Only, slices.Collect(maps.Keys(c.Endpoints))) {
		if name != "" && !c.seen[name] {
			return fmt.Errorf("no decision of a Decider named %q was replayed", name)
		}
	}
	return nil
}
