package decider

import (
	"context"
	"sync"
	"time"
)

// lazyTimeout is context.WithTimeout that starts its timer only when someone
// asks. Most handlers never look at their context.
type lazyTimeout struct {
	parent   context.Context
	deadline time.Time

	mu       sync.Mutex
	started  context.Context
	cancel   context.CancelFunc
	released bool
}

func withLazyTimeout(parent context.Context, timeout time.Duration) *lazyTimeout {
	return &lazyTimeout{parent: parent, deadline: time.Now().Add(timeout)}
}

func (c *lazyTimeout) Deadline() (time.Time, bool) { return c.start().Deadline() }
func (c *lazyTimeout) Done() <-chan struct{}       { return c.start().Done() }
func (c *lazyTimeout) Err() error                  { return c.start().Err() }
func (c *lazyTimeout) Value(key any) any           { return c.start().Value(key) }

func (c *lazyTimeout) start() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started == nil {
		c.started, c.cancel = context.WithDeadline(c.parent, c.deadline)
		if c.released {
			c.cancel()
		}
	}
	return c.started
}

func (c *lazyTimeout) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.released = true
	if c.cancel != nil {
		c.cancel()
	}
}
