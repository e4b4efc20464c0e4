package register

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
)

// retirement is how long a path is still answered after its entry is gone.
const retirement = 5 * time.Minute

// Paths maps the gateway's paths to the deciders in force.
//
// The API server follows a change of Deciders a moment later. Until it has, a
// decider keeps its seats on the paths where it was, so that an edit opens no gap.
type Paths struct {
	writing sync.Mutex
	current atomic.Pointer[layout]
}

// layout is one immutable state of Paths.
type layout struct {
	revision int
	deciders []*admit.Decider
	entries  []*Entry
	former   []formerSeat
	seatings map[string]*Seating
	replaced chan struct{}
}

// formerSeat is a seat from before a change.
type formerSeat struct {
	admit.Seat
	path     string
	revision int // the first without it
	since    time.Time
}

// NewPaths returns Paths that know no path until Set is called.
func NewPaths() *Paths {
	p := new(Paths)
	p.current.Store(&layout{replaced: make(chan struct{})})
	return p
}

// Deciders returns those in force, in admit.Order.
func (p *Paths) Deciders() []*admit.Decider { return p.current.Load().deciders }

// Find returns a path's seating, or nil.
func (p *Paths) Find(path string) *Seating { return p.current.Load().seatings[path] }

// Await is Find for a path that another replica may have registered a moment ago.
func (p *Paths) Await(ctx context.Context, path string) *Seating {
	for {
		l := p.current.Load()
		if seating := l.seatings[path]; seating != nil {
			return seating
		}
		select {
		case <-l.replaced:
		case <-ctx.Done():
			return nil
		}
	}
}

// Set puts deciders in force.
func (p *Paths) Set(deciders []*admit.Decider) {
	p.writing.Lock()
	defer p.writing.Unlock()
	old := p.current.Load()
	deciders = slices.SortedFunc(slices.Values(deciders), admit.Order)
	next := &layout{revision: old.revision + 1, deciders: deciders, entries: Plan(deciders)}

	type place struct {
		path, name        string
		direct, projected bool
	}
	taken := map[place]bool{}
	for _, entry := range next.entries {
		for _, seat := range entry.Seats {
			taken[place{entry.Path(), seat.Name, seat.Direct, seat.Projected}] = true
		}
	}
	former := slices.Clone(old.former)
	for _, entry := range old.entries {
		for _, seat := range entry.Seats {
			former = append(former, formerSeat{seat, entry.Path(), next.revision, time.Now()})
		}
	}
	next.former = slices.DeleteFunc(former, func(f formerSeat) bool { return taken[place{f.path, f.Name, f.Direct, f.Projected}] })
	p.publish(old, next)
}

// settle ends the former seats once the API server has followed a revision. On a
// path that it no longer calls they can stay, for requests that were under way.
func (p *Paths) settle(revision int) {
	p.writing.Lock()
	defer p.writing.Unlock()
	old := p.current.Load()
	next := &layout{revision: old.revision, deciders: old.deciders, entries: old.entries}
	next.former = slices.DeleteFunc(slices.Clone(old.former), func(f formerSeat) bool {
		inUse := slices.ContainsFunc(old.entries, func(e *Entry) bool { return e.Path() == f.path })
		return f.revision <= revision && (inUse || time.Since(f.since) > retirement)
	})
	if len(next.former) < len(old.former) {
		p.publish(old, next)
	}
}

func (p *Paths) publish(old, next *layout) {
	next.replaced, next.seatings = make(chan struct{}), map[string]*Seating{}
	for _, phase := range []v1alpha1.Phase{v1alpha1.Mutate, v1alpha1.Validate} {
		next.seatings[phasePath(phase)] = &Seating{Phase: phase, Seats: admit.Seats(next.deciders, phase)}
	}
	for _, entry := range next.entries {
		next.seatings[entry.Path()] = &Seating{Phase: entry.Phase, Seats: slices.Clone(entry.Seats), Registered: true}
	}
	for _, f := range next.former {
		if next.seatings[f.path] == nil {
			next.seatings[f.path] = &Seating{Phase: f.Spec.Phase, Registered: true}
		}
		i := slices.IndexFunc(next.deciders, func(d *admit.Decider) bool { return d.Name == f.Name })
		if i < 0 {
			continue // deleted, which takes effect at once
		}
		if next.deciders[i].Spec.Phase == f.Spec.Phase {
			f.Decider = next.deciders[i]
		}
		next.seatings[f.path].Seats = withSeat(next.seatings[f.path].Seats, f.Seat)
	}
	for _, seating := range next.seatings {
		seating.index()
	}
	p.current.Store(next)
	close(old.replaced)
}
