package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/postern-dev/postern/gateway/internal/review"
)

// Reviews in flight are bounded by their bytes. Small ones have room of their own,
// so that they are answered however many large ones wait.
const (
	smallReview = 256 << 10
	smallRoom   = 64 << 20
	largeRoom   = 64 << 20
	// minimumWeight stands for what a review holds beside its body.
	minimumWeight = 16 << 10
)

// bodies reads reviews within bounded memory.
type bodies struct {
	small, large *semaphore.Weighted
	buffers      sync.Pool
}

func newBodies() *bodies {
	return &bodies{
		small: semaphore.NewWeighted(smallRoom), large: semaphore.NewWeighted(largeRoom),
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
}

// read decodes a review. It takes up room until release is called.
func (b *bodies) read(ctx context.Context, call *fasthttp.RequestCtx) (_ *review.Review, release func(), err error) {
	release = func() {}
	body, size := call.RequestBodyStream(), call.Request.Header.ContentLength()
	if body == nil {
		return nil, release, errors.New("the body is empty")
	} else if size > review.MaxSize {
		return nil, release, tooLarge()
	}
	buffer := b.buffers.Get().(*bytes.Buffer)
	defer b.recycle(buffer)

	// The start is read on trust, so that claiming a size and sending nothing takes no room.
	if err := readUpTo(smallReview+1, buffer, body); err != nil {
		return nil, release, err
	}
	room, weight := b.small, int64(max(buffer.Len(), minimumWeight))
	if buffer.Len() > smallReview {
		if room, weight = b.large, int64(size); size < 0 {
			weight = review.MaxSize
		}
	}
	if !room.TryAcquire(weight) && (room == b.small || room.Acquire(ctx, weight) != nil) {
		return nil, release, &rejection{http.StatusServiceUnavailable, "the gateway is overloaded"}
	}
	release = func() { room.Release(weight) }
	if room == b.large {
		buffer.Grow(max(size-buffer.Len(), 0) + bytes.MinRead)
		if err := errors.Join(call.Conn().SetReadDeadline(time.Now().Add(readTimeout)), readUpTo(review.MaxSize+1, buffer, body)); err != nil {
			return nil, release, err
		} else if buffer.Len() > review.MaxSize {
			return nil, release, tooLarge()
		}
	}
	if buffer.Len() < size {
		return nil, release, errors.New("the body is shorter than its Content-Length")
	}
	decoded, err := review.Decode(buffer.Bytes())
	return decoded, release, err
}

func readUpTo(total int, buffer *bytes.Buffer, body io.Reader) error {
	if _, err := buffer.ReadFrom(io.LimitReader(body, int64(total-buffer.Len()))); err != nil {
		return fmt.Errorf("reading the body: %w", err)
	}
	return nil
}

func (b *bodies) recycle(buffer *bytes.Buffer) {
	const largestKept = 4 << 20
	if buffer.Cap() <= largestKept {
		buffer.Reset()
		b.buffers.Put(buffer)
	}
}

func tooLarge() error {
	return &rejection{http.StatusRequestEntityTooLarge, fmt.Sprintf("the review is larger than %d MiB", review.MaxSize>>20)}
}
