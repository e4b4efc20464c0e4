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
	// largeReadTimeout bounds how long a slow sender keeps others out.
	largeReadTimeout = 10 * time.Second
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
func (b *bodies) read(ctx context.Context, w http.ResponseWriter, r *http.Request) (_ *review.Review, release func(), err error) {
	release = func() {}
	if r.ContentLength > review.MaxSize {
		return nil, release, tooLarge()
	}
	buffer := b.buffers.Get().(*bytes.Buffer)
	defer b.recycle(buffer)

	// The start is read on trust, so that claiming a size and sending nothing takes no room.
	if _, err = buffer.ReadFrom(io.LimitReader(r.Body, smallReview+1)); err != nil {
		return nil, release, unreadable(err)
	}
	room, weight := b.small, int64(max(buffer.Len(), minimumWeight))
	if buffer.Len() > smallReview {
		if room, weight = b.large, r.ContentLength; weight < 0 {
			weight = review.MaxSize
		}
	}
	if room == b.small && !room.TryAcquire(weight) || room == b.large && room.Acquire(ctx, weight) != nil {
		return nil, release, &rejection{http.StatusServiceUnavailable, "the gateway is overloaded"}
	}
	release = func() { room.Release(weight) }
	if room == b.large {
		if err = readRest(buffer, w, r); err != nil {
			return nil, release, unreadable(err)
		}
	}
	decoded, err := review.Decode(buffer.Bytes())
	return decoded, release, err
}

func readRest(buffer *bytes.Buffer, w http.ResponseWriter, r *http.Request) error {
	if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(largeReadTimeout)); err != nil {
		return err
	}
	buffer.Grow(max(int(r.ContentLength)-buffer.Len(), 0) + bytes.MinRead)
	_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, int64(review.MaxSize-buffer.Len())))
	return err
}

func (b *bodies) recycle(buffer *bytes.Buffer) {
	const largestKept = 4 << 20
	if buffer.Cap() <= largestKept {
		buffer.Reset()
		b.buffers.Put(buffer)
	}
}

func unreadable(err error) error {
	if limit := new(http.MaxBytesError); errors.As(err, &limit) {
		return tooLarge()
	}
	return fmt.Errorf("reading the body: %w", err)
}

func tooLarge() error {
	return &rejection{http.StatusRequestEntityTooLarge, fmt.Sprintf("the review is larger than %d MiB", review.MaxSize>>20)}
}
