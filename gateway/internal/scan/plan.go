package scan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	"github.com/postern-dev/postern/gateway/internal/trial"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// probe is something that might be done to an object, and the Deciders to ask about it.
type probe struct {
	operation   pb.Operation
	subresource string
	deciders    []string
}

// target is a type to list, and what to try on each of its objects.
type target struct {
	trial.Type
	probes []probe
}

// probesOf lists what can be tried with nothing but the object, most telling first.
func probesOf(t trial.Type) []probe {
	probes := []probe{{operation: pb.Operation_OPERATION_CREATE}, {operation: pb.Operation_OPERATION_UPDATE}, {operation: pb.Operation_OPERATION_DELETE}}
	if t.Group == "" && t.Plural == "pods" {
		probes = append(probes, probe{operation: pb.Operation_OPERATION_CREATE, subresource: subresource.Eviction}, probe{operation: pb.Operation_OPERATION_CONNECT, subresource: "exec"})
	}
	return probes
}

// plan asks each Decider once about each object: with the first probe that its rules
// take, in the first version that they name.
func plan(types []trial.Type, deciders []*admit.Decider, namespace string) []target {
	type turn struct {
		decider  string
		resource schema.GroupResource
	}
	taken := map[turn]bool{}
	var targets []target
	for _, t := range types {
		if !t.Stored || !trial.Reviewable(t.Group) || namespace != "" && !t.Namespaced {
			continue
		}
		probes, within := probesOf(t), ""
		if t.Namespaced {
			within = "any"
		}
		for _, d := range deciders {
			i := slices.IndexFunc(probes, func(p probe) bool { return trial.Wants(d, p.operation, t.Resource(), p.subresource, within) })
			if at := (turn{d.Name, schema.GroupResource{Group: t.Group, Resource: t.Plural}}); i >= 0 && !taken[at] {
				probes[i].deciders, taken[at] = append(probes[i].deciders, d.Name), true
			}
		}
		if probes = slices.DeleteFunc(probes, func(p probe) bool { return p.deciders == nil }); len(probes) > 0 {
			targets = append(targets, target{t, probes})
		}
	}
	return targets
}

// Concerns reports whether a rule of these deciders may be about an API group.
func Concerns(deciders []*admit.Decider, group string) bool {
	return slices.ContainsFunc(deciders, func(d *admit.Decider) bool {
		return slices.ContainsFunc(d.Matcher.Routes, func(route match.Route) bool { return route.Covers(group, route.Resource) })
	})
}
