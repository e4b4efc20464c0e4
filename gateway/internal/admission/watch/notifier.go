package watch

import (
	"context"
	"sync"
	"time"
)

// Notifier tells those who Follow it that something has changed. The zero value is ready.
type Notifier struct{ followers sync.Map }

// Notify never blocks.
func (n *Notifier) Notify() {
	for follower := range n.followers.Range {
		select {
		case follower.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}

// Follow takes a step at once and after each notification, until the context ends. A step
// may also say after how long to take the next one anyway; 0 means never.
func Follow(ctx context.Context, step func() time.Duration, notifiers ...*Notifier) {
	notified := make(chan struct{}, 1)
	for _, n := range notifiers {
		n.followers.Store(notified, nil)
		defer n.followers.Delete(notified)
	}
	for ctx.Err() == nil {
		var due <-chan time.Time
		if interval := step(); interval > 0 {
			due = time.After(interval)
		}
		select {
		case <-ctx.Done():
		case <-notified:
		case <-due:
		}
	}
}
