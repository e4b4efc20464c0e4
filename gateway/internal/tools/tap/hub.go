// Package tap copies a gateway's decisions to whoever watches, and keeps them in
// recordings.
package tap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/tools/reporting"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const (
	maxTaps = 4
	// queueBytes bounds what waits for one tap. Each decision counts as at least
	// leastBytes.
	queueBytes = 8 << 20
	leastBytes = 2 << 10
)

// Errors of Follow that are the client's doing.
var (
	ErrTooMany = fmt.Errorf("%d taps are open already", maxTaps)
	ErrFilter  = errors.New("the filter can match nothing")
)

// Hub hands decisions to the open taps. The zero value has none.
type Hub struct{ slots [maxTaps]atomic.Pointer[tap] }

type tap struct {
	filter  *pb.TapRequest
	limiter *semaphore.Weighted
	queue   chan event
	dropped atomic.Uint32
	lost    chan struct{}
}

// event is a decision as cheaply as it can be kept. The tap's own goroutine does the rest.
type event struct {
	time    time.Time
	subject *pb.Subject
	result  *pipeline.Result
	weight  int64
}

// Observe is for pipeline.Pipeline. It never waits.
func (h *Hub) Observe(request *pipeline.Request, result *pipeline.Result) {
	for i := range h.slots {
		t := h.slots[i].Load()
		if t == nil || !t.wants(request, result) {
			continue
		}
		weight := int64(max(proto.Size(result.Request)+proto.Size(result.Response)+len(result.Why), leastBytes))
		if t.limiter.TryAcquire(weight) {
			t.queue <- event{time.Now(), reporting.SubjectOf(request), result, weight}
		} else if t.dropped.Add(1) == 1 { // so this never blocks: only a receive resets the count
			t.lost <- struct{}{}
		}
	}
}

func (t *tap) wants(request *pipeline.Request, result *pipeline.Result) bool {
	meets := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	return meets(t.filter.GetDeciders(), result.Decider.Name) &&
		meets(t.filter.GetNamespaces(), request.Namespace) &&
		meets(t.filter.GetOutcomes(), string(result.Status))
}

// Follow sends a greeting and then decisions, until the context ends or send fails.
func (h *Hub) Follow(ctx context.Context, filter *pb.TapRequest, send func(*pb.TapResponse) error) error {
	for _, outcome := range filter.GetOutcomes() {
		if !slices.Contains(reporting.Outcomes(), outcome) {
			return fmt.Errorf("%w: %q is not one of the outcomes %s", ErrFilter, outcome, strings.Join(reporting.Outcomes(), ", "))
		}
	}
	t := &tap{filter: filter, limiter: semaphore.NewWeighted(queueBytes), queue: make(chan event, queueBytes/leastBytes), lost: make(chan struct{}, 1)}
	for i := range h.slots {
		if h.slots[i].CompareAndSwap(nil, t) {
			defer h.slots[i].Store(nil)
			return t.forward(ctx, send)
		}
	}
	return ErrTooMany
}

func (t *tap) forward(ctx context.Context, send func(*pb.TapResponse) error) error {
	err := send(&pb.TapResponse{Version: Version})
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-t.lost:
			err = send(&pb.TapResponse{Version: Version, Dropped: t.dropped.Swap(0)})
		case e := <-t.queue:
			err = send(e.record())
			t.limiter.Release(e.weight)
		}
	}
	return err
}
