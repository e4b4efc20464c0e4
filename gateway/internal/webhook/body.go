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
const (
	lightReview = 512 << 10
	lightRoom   = 32 << 20
	heavyRoom   = 64 << 20
	// minimumWeight stands for what a review holds beside its body.
	minimumWeight = 8 << 10
	// valueWeight is what a JSON value may come to beyond its text, once looked at.
	valueWeight = 32
	// trustedBytes are read before any room is taken, so that slow senders cannot keep
	// out the usual review.
	trustedBytes = 16 << 10
	// envelopeBytes hold a review's uid and resource, which come first.
	envelopeBytes = 4 << 10
)

// room lets light reviews in apart, so that they are answered however many heavy ones wait.
type room struct{ light, heavy *semaphore.Weighted }

func newRoom() room { return room{semaphore.NewWeighted(lightRoom), semaphore.NewWeighted(heavyRoom)} }

// take sheds a light review at once if there is no room. A heavy one may wait.
func (r room) take(ctx context.Context, size int) (release func(), err error) {
	part, weight := r.light, int64(min(size, heavyRoom))
	if weight > lightReview {
		part = r.heavy
	}
	if !part.TryAcquire(weight) && (part == r.light || part.Acquire(ctx, weight) != nil) {
		return nil, &rejection{http.StatusServiceUnavailable, "the gateway is overloaded"}
	}
	return func() { part.Release(weight) }, nil
}

// bodies reads reviews within bounded memory.
type bodies struct {
	arriving, decoded room
	buffers           sync.Pool
}

func newBodies() *bodies {
	return &bodies{arriving: newRoom(), decoded: newRoom(), buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
}

// read decodes a review. Unless it fails, that takes up room until release is called.
func (b *bodies) read(ctx context.Context, call *fasthttp.RequestCtx) (_ *review.Review, release func(), err error) {
	buffer := b.buffers.Get().(*bytes.Buffer)
	defer b.recycle(buffer)
	size := call.Request.Header.ContentLength() // negative if unknown
	if size > review.MaxSize {
		err := readUpTo(envelopeBytes, buffer, call)
		return nil, nil, cmp.Or(err, error(review.TooLarge(buffer.Bytes())))
	}
	if err := readUpTo(trustedBytes, buffer, call); err != nil {
		return nil, nil, err
	}
	if buffer.Len() == trustedBytes {
		arrived, err := b.arriving.take(ctx, cmp.Or(max(size, 0), review.MaxSize))
		if err != nil {
			return nil, nil, err
		}
		defer arrived()
		if err := readRest(size, buffer, call); err != nil {
			return nil, nil, err
		}
	}
	if buffer.Len() < size {
		return nil, nil, errors.New("the body is shorter than its Content-Length")
	}
	weight := buffer.Len() + valueWeight*bytes.Count(buffer.Bytes(), []byte(","))
	if release, err = b.decoded.take(ctx, max(weight, minimumWeight)); err != nil {
		return nil, nil, err
	}
	decoded, err := review.Decode(buffer.Bytes())
	if err != nil {
		release()
		return nil, nil, err
	}
	return decoded, release, nil
}

func readRest(size int, buffer *bytes.Buffer, call *fasthttp.RequestCtx) error {
	buffer.Grow(max(size-buffer.Len(), 0) + bytes.MinRead)
	// Anew, because the wait for room was not the sender's doing.
	err := errors.Join(call.Conn().SetReadDeadline(time.Now().Add(readTimeout)), readUpTo(review.MaxSize+1, buffer, call))
	if err == nil && buffer.Len() > review.MaxSize {
		return review.TooLarge(buffer.Bytes()[:envelopeBytes])
	}
	return err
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
