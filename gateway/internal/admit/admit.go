// Package admit is the pipeline: a request goes in, an outcome comes out.
//
//	match ▶ resolve parent ▶ project ▶ call ▶ merge
//
// It knows no transport. The webhook, the debug service and the offline commands
// all run it, with their own Cluster and Callers.
package admit

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/match"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Pipeline runs reviews. It is safe for concurrent use.
type Pipeline struct {
	Cluster Cluster
	// Excluded lists the namespaces in which no decider runs.
	Excluded []string
	// CheckTypes says whether the API server could decode what a patch has set.
	CheckTypes func(kind *pb.Kind, patched *jsondoc.Node, patch jsondoc.Patch) error
	// Observe, if set, sees each Result, maybe after the review was answered. It
	// must be quick, and leave the request's objects alone.
	Observe func(*Request, *Result)
	// Backlog, if set, runs Audit deciders after the answer. Otherwise they run
	// before it.
	Backlog *Backlog
}

// review is the state of one request in one phase.
type review struct {
	*Pipeline
	Request // Object is kept as the mutators so far have left it
	lookups
	target   match.Target
	excluded bool
	labels   []labels.Set // what object selectors look at
	views    []*view
	results  []*Result
	audits   []audit
}

// candidate is a decider whose rules match.
type candidate struct {
	*Decider
	projected bool
}

// Admit runs those of a phase's deciders that want a request. The seats are in
// Order. The only error is a request that makes no sense.
func (p *Pipeline) Admit(ctx context.Context, received *Request, phase v1alpha1.Phase, seats []Seat) (*Outcome, error) {
	request, err := received.normalized()
	if err != nil {
		return nil, err
	}
	r := &review{Pipeline: p, Request: request, target: request.target(), excluded: slices.Contains(p.Excluded, request.Namespace)}
	if phase == v1alpha1.Mutate {
		r.mutate(ctx, r.candidates(seats))
	} else {
		r.validate(ctx, r.candidates(seats))
	}
	inBackground := p.Backlog != nil && len(r.audits) > 0
	if !inBackground {
		r.runAudits(ctx)
	}
	outcome := r.outcome()
	outcome.Object = received.Object
	if r.Object != request.Object && outcome.Refusal == nil {
		outcome.setPatch(received.Object, request.Object, r.Object)
	}
	r.report()
	if inBackground {
		p.Backlog.add(ctx, r)
	}
	return outcome, nil
}

// candidates returns the deciders whose rules match: those on the subresource,
// then those on its parent.
func (r *review) candidates(seats []Seat) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		var projected []candidate
		for _, seat := range seats {
			if route := r.routeTo(seat); route != nil && route.Projected {
				projected = append(projected, candidate{seat.Decider, true})
			} else if route != nil && !yield(candidate{seat.Decider, false}) {
				return
			}
		}
		slices.Values(projected)(yield)
	}
}

func (r *review) routeTo(seat Seat) *match.Route {
	switch route := seat.Matcher.Route(&r.target); {
	case route == nil:
		r.explain(seat.Decider, "no rule matches")
	case r.excluded:
		r.explain(seat.Decider, "the namespace is excluded")
	case !match.User(seat.Spec.Users, seat.Spec.Groups, r.User):
		r.explain(seat.Decider, "the caller is not in users or groups")
	case seat.Takes(route):
		return route
	}
	return nil
}

// mutate runs mutators in turn, each on the previous one's result.
func (r *review) mutate(ctx context.Context, candidates iter.Seq[candidate]) {
	type pass struct {
		candidate
		left *jsondoc.Node
	}
	var reinvocable []pass
	for c := range candidates {
		if r.mutateOnce(ctx, c) && c.Spec.ReinvocationPolicy == v1alpha1.IfNeeded {
			reinvocable = append(reinvocable, pass{c, r.Object})
		}
	}
	afterFirstPass := r.Object
	for _, first := range reinvocable {
		if first.left != afterFirstPass {
			r.mutateOnce(ctx, first.candidate)
		}
	}
}

// mutateOnce reports whether the mutator was called and let the request pass.
func (r *review) mutateOnce(ctx context.Context, c candidate) bool {
	call := r.prepare(ctx, c)
	if call == nil {
		return false
	}
	call.run(ctx)
	r.judge(call)
	return call.Status == Allowed || call.Status == Patched
}

func (r *review) validate(ctx context.Context, candidates iter.Seq[candidate]) {
	var calls []*call
	for c := range candidates {
		if call := r.prepare(ctx, c); call != nil {
			calls = append(calls, call)
		}
	}
	r.runTogether(ctx, calls)
}

// runTogether makes calls that cannot change the object, all at once.
func (r *review) runTogether(ctx context.Context, calls []*call) {
	if len(calls) == 0 {
		return
	}
	var others sync.WaitGroup
	for _, call := range calls[1:] {
		others.Go(func() { growStack(); call.run(ctx) })
	}
	calls[0].run(ctx)
	others.Wait()
	for _, call := range calls {
		r.judge(call)
	}
}

// growStack makes room for a gRPC call while the stack is still shallow. Growing it
// from deep inside one costs more than the rest of that call.
//
//go:noinline
func growStack() {
	var room [5 << 10]byte
	runtime.KeepAlive(&room)
}

func (r *review) report() {
	if r.Observe == nil {
		return
	}
	for _, result := range r.results {
		r.Observe(&r.Request, result)
	}
}
