package webhook

import (
	"bytes"
	"cmp"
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

// Reviews in flight are bounded by weight, and take about four times that in memory.
// Light ones have room of their own, so that they are answered however many heavy
// ones wait.
const (
	lightReview = 512 << 10
	lightRoom   = 32 << 20
	heavyRoom   = 64 << 20
	// readingRoom is for the bytes of heavy reviews that are not decoded yet.
	readingRoom = 64 << 20
	// minimumWeight stands for what a review holds beside its body.
	minimumWeight = 8 << 10
	// valueWeight is what a JSON value may come to beyond its text, once looked at.
	valueWeight = 32
	// trustedBytes are read before any room is taken, so that claiming a size and
	// sending nothing keeps nobody out.
	trustedBytes = 256 << 10
	// envelopeBytes hold a review's uid and resource, which come first.
	envelopeBytes = 4 << 10
)

var errOverloaded = &rejection{http.StatusServiceUnavailable, "the gateway is overloaded"}

// bodies reads reviews within bounded memory.
type bodies struct {
	light, heavy, reading *semaphore.Weighted
	buffers               sync.Pool
}

func newBodies() *bodies {
	return &bodies{
		light: semaphore.NewWeighted(lightRoom), heavy: semaphore.NewWeighted(heavyRoom), reading: semaphore.NewWeighted(readingRoom),
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
}

// read decodes a review. It takes up room until release is called.
func (b *bodies) read(ctx context.Context, call *fasthttp.RequestCtx) (_ *review.Review, release func(), err error) {
	release = func() {}
	buffer := b.buffers.Get().(*bytes.Buffer)
	defer b.recycle(buffer)
	size := call.Request.Header.ContentLength() // negative if unknown
	if size > review.MaxSize {
		err := readUpTo(envelopeBytes, buffer, call)
		return nil, release, cmp.Or(err, error(review.TooLarge(buffer.Bytes())))
	}
	if err := readUpTo(trustedBytes, buffer, call); err != nil {
		return nil, release, err
	}
	if buffer.Len() == trustedBytes {
		expected := int64(size)
		if size < 0 {
			expected = review.MaxSize
		}
		if !take(ctx, b.reading, expected) {
			return nil, release, errOverloaded
		}
		defer b.reading.Release(expected)
		buffer.Grow(max(size-buffer.Len(), 0) + bytes.MinRead)
		if err := errors.Join(call.Conn().SetReadDeadline(time.Now().Add(readTimeout)), readUpTo(review.MaxSize+1, buffer, call)); err != nil {
			return nil, release, err
		}
	}
	if buffer.Len() > review.MaxSize {
		return nil, release, review.TooLarge(buffer.Bytes()[:envelopeBytes])
	} else if buffer.Len() < size {
		return nil, release, errors.New("the body is shorter than its Content-Length")
	}

	room, weight := b.light, int64(max(buffer.Len()+valueWeight*bytes.Count(buffer.Bytes(), []byte(",")), minimumWeight))
	if weight > lightReview {
		room, weight = b.heavy, min(weight, heavyRoom)
	}
	if room == b.light && !room.TryAcquire(weight) || room == b.heavy && !take(ctx, room, weight) {
		return nil, release, errOverloaded
	}
	decoded, err := review.Decode(buffer.Bytes())
	return decoded, func() { room.Release(weight) }, err
}

// take does not start the context's timer unless it has to wait.
func take(ctx context.Context, room *semaphore.Weighted, weight int64) bool {
	return room.TryAcquire(weight) || room.Acquire(ctx, weight) == nil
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

func (b *bodies) recycle(buffer *bytes.Buffer) {
	const largestKept = 4 << 20
	if buffer.Cap() <= largestKept {
		buffer.Reset()
		b.buffers.Put(buffer)
	}
}
