package wire

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// Deadline is context.WithDeadline that starts its timer only when someone waits
// for it. On the usual path of a call nobody does.
type Deadline struct {
	parent context.Context
	at     time.Time

	mu       sync.Mutex
	started  context.Context
	cancel   context.CancelFunc
	released bool
}

// WithDeadline returns a context that must be released.
func WithDeadline(parent context.Context, at time.Time) *Deadline {
	if earlier, ok := parent.Deadline(); ok && earlier.Before(at) {
		at = earlier
	}
	return &Deadline{parent: parent, at: at}
}

// Deadline implements context.Context.
func (d *Deadline) Deadline() (time.Time, bool) { return d.at, true }

// Done implements context.Context.
func (d *Deadline) Done() <-chan struct{} { return d.start().Done() }

// Err implements context.Context.
func (d *Deadline) Err() error { return d.start().Err() }

// Value implements context.Context.
func (d *Deadline) Value(key any) any {
	d.mu.Lock()
	source := cmp.Or(d.started, d.parent)
	d.mu.Unlock()
	return source.Value(key)
}

func (d *Deadline) start() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.started == nil {
		d.started, d.cancel = context.WithDeadline(d.parent, d.at)
		if d.released {
			d.cancel()
		}
	}
	return d.started
}

// Release ends the context.
func (d *Deadline) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.released = true
	if d.cancel != nil {
		d.cancel()
	}
}
