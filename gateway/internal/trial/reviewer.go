// Package trial tries requests out: it makes a request from a few words, runs both
// phases of the pipeline on it as a dry run, and reports what happened. The debug
// service and the commands review, test and scan share it.
package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/match"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Reviewer is a pipeline in this process or in a running gateway.
type Reviewer interface {
	// Review fails if the request makes no sense, or with ErrNoGateway.
	Review(context.Context, *pb.ReviewRequest) (*pb.ReviewResponse, error)
}

// ErrNoGateway means that no further review will work either.
var ErrNoGateway = errors.New("cannot use the gateway")

// Local is a Reviewer in this process. It is safe for concurrent use.
type Local struct {
	pipeline admit.Pipeline
	deciders func() []*admit.Decider
	builtIn  []Type
	// Discover, if set, lists the types of a cluster.
	Discover func() ([]Type, error)
}

// NewLocal returns a Reviewer for deciders that are connected and in admit.Order.
func NewLocal(pipeline *admit.Pipeline, deciders func() []*admit.Decider) *Local {
	l := &Local{pipeline: *pipeline, deciders: deciders, builtIn: BuiltIn()}
	// A trial is no traffic, and waits for its Audit deciders.
	l.pipeline.Observe, l.pipeline.Backlog = nil, nil
	return l
}

// Review implements Reviewer.
func (l *Local) Review(ctx context.Context, words *pb.ReviewRequest) (*pb.ReviewResponse, error) {
	deciders, err := Pick(l.deciders(), words.GetDeciders())
	if err != nil {
		return nil, err
	}
	types := &catalog{builtIn: l.builtIn, discover: l.Discover, deciders: deciders}
	objects, err := newOverlay(l.pipeline.Cluster, types, words.GetObjects())
	if err != nil {
		return nil, err
	}
	request, err := (&builder{words: words, types: types, cluster: objects}).build(ctx)
	if err != nil {
		return nil, err
	}
	request.DryRun, request.Explain = true, true
	report := &pb.ReviewResponse{Verdict: Allowed, Subject: SubjectOf(request), Notes: types.assumptions, Object: request.Object.JSON()}
	if !Reviewable(request.Resource.GetGroup()) {
		passOver(report, deciders, "the API server shows no webhook this resource")
		return report, nil
	}
	if err := checkVersions(request, deciders); err != nil {
		return nil, err
	}
	pipeline := l.pipeline
	pipeline.Cluster = objects
	return report, runPhases(ctx, &pipeline, request, deciders, report)
}

func runPhases(ctx context.Context, pipeline *admit.Pipeline, request *admit.Request, deciders []*admit.Decider, report *pb.ReviewResponse) error {
	for _, phase := range []v1alpha1.Phase{v1alpha1.Mutate, v1alpha1.Validate} {
		if report.GetCode() != 0 {
			validators := slices.DeleteFunc(slices.Clone(deciders), func(d *admit.Decider) bool { return d.Spec.Phase != phase })
			passOver(report, validators, "a mutator has refused the request")
			break
		}
		outcome, err := pipeline.Admit(ctx, request, phase, admit.Seats(deciders, phase))
		if err != nil {
			return err
		}
		addPhase(report, outcome)
		request.Object = outcome.Object
	}
	return nil
}

// Reviewable reports whether the API server sends a group's objects to webhooks.
func Reviewable(group string) bool { return group != "admissionregistration.k8s.io" }

// Pick returns the deciders with these names, or all if there is no name.
func Pick(deciders []*admit.Decider, names []string) ([]*admit.Decider, error) {
	if len(names) == 0 {
		return deciders, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(deciders, func(d *admit.Decider) bool { return d.Name == name }) {
			return nil, fmt.Errorf("there is no Decider named %q", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(deciders), func(d *admit.Decider) bool { return !slices.Contains(names, d.Name) }), nil
}

// Wants reports whether a decider's rules take an operation on a resource.
func Wants(d *admit.Decider, operation pb.Operation, resource *pb.Resource, subresource, namespace string) bool {
	return d.Matcher.Route(&match.Target{
		Resource: resource, Subresource: subresource, Lane: match.LaneOf(subresource), Operation: operation, Namespace: namespace,
	}) != nil
}

// checkVersions refuses a request that the API server would convert for a decider.
// Passing that decider over could allow what the cluster denies.
func checkVersions(r *admit.Request, deciders []*admit.Decider) error {
	for _, d := range deciders {
		for _, rule := range d.Spec.Rules {
			if slices.Contains(rule.APIVersions, r.Resource.GetVersion()) {
				continue
			}
			other := &pb.Resource{Group: r.Resource.GetGroup(), Version: rule.APIVersions[0], Resource: r.Resource.GetResource()}
			if Wants(d, r.Operation, other, r.Subresource, r.Namespace) && !Wants(d, r.Operation, r.Resource, r.Subresource, r.Namespace) {
				return fmt.Errorf("%s takes %s as %s, and only the API server can convert this from %s: give it in that version",
					d.Name, r.Describe(), strings.Join(rule.APIVersions, " or "), r.Resource.GetVersion())
			}
		}
	}
	return nil
}
