package registration

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/admission/watch"
	"github.com/postern-dev/postern/gateway/internal/admission/webhook"
)

// retirement is how long a path is still answered after its webhook is gone.
const retirement = 5 * time.Minute

// Planner keeps the gateway's paths in step with the deciders in force.
//
// The API server follows a change of Deciders a moment later. Until it has, a
// decider stays bound to the paths where it was, so that an edit opens no gap.
type Planner struct {
	// Paths are for the webhook's handler.
	Paths *webhook.Paths
	// Changed tells of each Set.
	Changed watch.Notifier

	writing sync.Mutex
	current atomic.Pointer[plan]
	former  []formerBinding
}

// plan is one revision of the deciders and their webhooks.
type plan struct {
	revision int
	deciders []*pipeline.Decider
	// Every replica answers the paths of both, so the leader can switch in one write.
	narrow, wide []*Webhook
}

func (p *plan) webhooks() []*Webhook { return slices.Concat(p.narrow, p.wide) }

// formerBinding is a binding from before a change.
type formerBinding struct {
	pipeline.Binding
	path     string
	revision int // the first without it
	since    time.Time
}

// NewPlanner returns a Planner that knows no path until Set is called.
func NewPlanner() *Planner {
	p := &Planner{Paths: new(webhook.Paths)}
	p.current.Store(new(plan))
	return p
}

// Deciders returns those in force, in pipeline.Order.
func (p *Planner) Deciders() []*pipeline.Decider { return p.current.Load().deciders }

// Set puts deciders in force.
func (p *Planner) Set(deciders []*pipeline.Decider) {
	p.writing.Lock()
	defer p.writing.Unlock()
	old := p.current.Load()
	deciders = slices.SortedFunc(slices.Values(deciders), pipeline.Order)
	next := &plan{revision: old.revision + 1, deciders: deciders, narrow: Plan(deciders), wide: planWide(deciders)}

	type place struct {
		path, name        string
		direct, projected bool
	}
	taken := map[place]bool{}
	for _, w := range next.webhooks() {
		for _, binding := range w.Bindings {
			taken[place{w.Path(), binding.Name, binding.Direct, binding.Projected}] = true
		}
	}
	for _, w := range old.webhooks() {
		for _, binding := range w.Bindings {
			p.former = append(p.former, formerBinding{binding, w.Path(), next.revision, time.Now()})
		}
	}
	p.former = slices.DeleteFunc(p.former, func(f formerBinding) bool { return taken[place{f.path, f.Name, f.Direct, f.Projected}] })
	p.publish(next)
	p.current.Store(next)
	p.Changed.Notify()
}

// settle ends the former bindings once the API server has followed a revision. On a
// path that it no longer calls they can stay, for requests that were under way.
func (p *Planner) settle(revision int) {
	p.writing.Lock()
	defer p.writing.Unlock()
	current, before := p.current.Load(), len(p.former)
	inUse := map[string]bool{}
	for _, w := range current.webhooks() {
		inUse[w.Path()] = true
	}
	p.former = slices.DeleteFunc(p.former, func(f formerBinding) bool {
		return f.revision <= revision && (inUse[f.path] || time.Since(f.since) > retirement)
	})
	if len(p.former) < before {
		p.publish(current)
	}
}

func (p *Planner) publish(next *plan) {
	paths := map[string]*webhook.Path{}
	for _, phase := range []v1alpha1.Phase{v1alpha1.Mutate, v1alpha1.Validate} {
		paths[webhook.PathOf(phase, "")] = &webhook.Path{Phase: phase, Bindings: pipeline.Bind(next.deciders, phase)}
	}
	for _, w := range next.webhooks() {
		paths[w.Path()] = &webhook.Path{Phase: w.Phase, Bindings: slices.Clone(w.Bindings), Registered: true}
	}
	for _, f := range p.former {
		if paths[f.path] == nil {
			paths[f.path] = &webhook.Path{Phase: f.Spec.Phase, Registered: true}
		}
		i := slices.IndexFunc(next.deciders, func(d *pipeline.Decider) bool { return d.Name == f.Name })
		if i < 0 {
			continue // deleted, which takes effect at once
		}
		if next.deciders[i].Spec.Phase == f.Spec.Phase {
			f.Decider = next.deciders[i]
		}
		paths[f.path].Bindings = withBinding(paths[f.path].Bindings, f.Binding)
	}
	p.Paths.Set(paths)
}
