package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/postern-dev/postern/gateway/internal/admission/admissionreview"
)

// arrivals bounds the memory of bodies that are still being read.
type arrivals struct {
	budget *semaphore.Weighted
	// overdraft lets one body at a time go on past the budget. Otherwise those that each hold
	// a part of it would wait for each other.
	overdraft chan struct{}
}

func newArrivals(budget int64) arrivals {
	return arrivals{semaphore.NewWeighted(budget), make(chan struct{}, 1)}
}

// readRest takes memory as bytes arrive, and not as they are announced: each step at most
// doubles what has come. That counts against the budget until release is called.
func (a arrivals) readRest(ctx context.Context, size int, buffer *bytes.Buffer, call *fasthttp.RequestCtx) (release func(), err error) {
	var held int64
	overdrawn := false
	release = func() {
		if a.budget.Release(held); overdrawn {
			<-a.overdraft
		}
	}
	end, deadline := cmp.Or(max(size, 0), admissionreview.MaxSize+1), time.Now().Add(readTimeout)
	for wanted := buffer.Len(); buffer.Len() == wanted && wanted < end && err == nil; {
		step := min(wanted, end-wanted)
		for !overdrawn && !a.budget.TryAcquire(int64(step)) {
			start := time.Now()
			select {
			case a.overdraft <- struct{}{}:
				overdrawn = true
			case <-time.After(10 * time.Millisecond):
			case <-ctx.Done():
				return release, overloaded()
			}
			deadline = deadline.Add(time.Since(start)) // the wait was not the sender's doing
		}
		if wanted += step; !overdrawn {
			held += int64(step)
		}
		buffer.Grow(step + bytes.MinRead)
		err = errors.Join(call.Conn().SetReadDeadline(deadline), readUpTo(wanted, buffer, call))
	}
	if err == nil && buffer.Len() > admissionreview.MaxSize {
		err = admissionreview.TooLarge(buffer.Bytes()[:envelopeBytes])
	}
	return release, err
}

func readUpTo(total int, buffer *bytes.Buffer, call *fasthttp.RequestCtx) error {
	body := call.RequestBodyStream()
	if body == nil {
		return errors.New("the body is empty")
	}
	if _, err := buffer.ReadFrom(io.LimitReader(body, int64(total-buffer.Len()))); err != nil {
		return fmt.Errorf("reading the body: %w", err)
	}
	return nil
}
