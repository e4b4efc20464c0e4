package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern-dev/postern/gateway/internal/admit"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const (
	// maxCalls and maxBytes bound what one decider can tie up. Once it has answered nobody
	// for a whole timeout it gets a small share, so that a hang costs others no room.
	maxCalls     = 512
	maxBytes     = 96 << 20
	hangingShare = 32
	// usualResponse is the largest answer that a call takes at once. Nothing bounds how
	// many arrive together, so a larger one is asked for again, in turn.
	// The two limits are odd, so that no server's own is mistaken for them.
	usualResponse = 1<<20 + 1
	// maxResponse has room for the largest patch, and warnings.
	maxResponse = admit.MaxPatchBytes + usualResponse
	// unaryPeriod is how long a server without a sound DecideStream is not asked for it again.
	unaryPeriod = time.Minute
)

// Errors that say no more than that a call got no answer.
var (
	ErrUnreachable = errors.New("it cannot be reached")
	ErrTimeout     = errors.New("it did not answer in time")
)

// Client calls one decider.
type Client struct {
	unusable   error
	connection *connection
	// repeatable deciders have no side effects, so a call in doubt can be made again.
	repeatable   bool
	calls, bytes atomic.Int64 // in flight
	answers      atomic.Uint64
	largeAnswers chan struct{}
	hanging      atomic.Bool
	unaryUntil   atomic.Int64 // in Unix seconds
}

// Decide implements admit.Caller.
func (c *Client) Decide(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	if c.unusable != nil {
		return nil, c.unusable
	}
	size := int64(len(request.GetObject()) + len(request.GetOldObject()) + len(request.GetParent()))
	calls, bytes := c.calls.Add(1), c.bytes.Add(size)
	defer func() { c.calls.Add(-1); c.bytes.Add(-size) }()
	if c.hanging.Load() {
		calls, bytes = calls*hangingShare, bytes*hangingShare
	}
	if calls > maxCalls || bytes > maxBytes && c.calls.Load() > 1 {
		return nil, errors.New("too many calls to it are already waiting")
	}
	answers := c.answers.Load()
	response, err := c.send(ctx, request)
	if err == nil {
		c.answers.Add(1)
		c.hanging.Store(false)
		return response, nil
	}
	if err = c.describe(ctx, err, size); errors.Is(err, ErrTimeout) && c.answers.Load() == answers {
		c.hanging.Store(true)
	}
	return nil, err
}

func (c *Client) send(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	unary := c.connection.service.Decide
	if _, limited := ctx.Deadline(); !c.repeatable || !limited {
		// On a pooled stream that its server has just ended, nobody knows whether the
		// request was handled. For a unary call gRPC does know, and resends if it was not.
		return unary(ctx, request, grpc.MaxCallRecvMsgSize(maxResponse))
	}
	var response *pb.DecisionResponse
	var err error
	if until := c.unaryUntil.Load(); until != 0 && time.Now().Unix() < until {
		response, err = unary(ctx, request)
	} else if response, err = c.connection.streams.exchange(ctx, c.connection.service, request); status.Code(err) == codes.Unimplemented || errors.Is(err, errOutOfSequence) {
		c.unaryUntil.Store(time.Now().Add(unaryPeriod).Unix())
		if response != nil {
			return response, nil
		}
		response, err = unary(ctx, request)
	}
	// A replica that is going away is not picked again. gRPC's C core says Canceled.
	if code := status.Code(err); (code == codes.Unavailable || code == codes.Canceled) && !expired(ctx) {
		response, err = unary(ctx, request)
	}
	if !exceeds(status.Convert(err), usualResponse) {
		return response, err
	}
	select {
	case c.largeAnswers <- struct{}{}:
		defer func() { <-c.largeAnswers }()
		return unary(ctx, request, grpc.MaxCallRecvMsgSize(maxResponse))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// exceeds reports whether the gateway has refused an answer at one of its limits.
func exceeds(s *status.Status, limit int) bool {
	return s.Code() == codes.ResourceExhausted && strings.HasSuffix(s.Message(), fmt.Sprintf("vs. %d)", limit))
}

// expired does not wait for the context's own timer: a stream's may fire first.
func expired(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return ctx.Err() != nil || limited && time.Until(deadline) <= 0
}

// Check asks whether a handler and its params would work. It returns the server's
// objection, if it has one, or an error if it did not say.
func (c *Client) Check(ctx context.Context, handler, params string) (objection string, err error) {
	if c.unusable != nil {
		return "", c.unusable
	}
	_, err = c.connection.service.Check(ctx, &pb.CheckRequest{Handler: handler, Params: params})
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented:
		return "", nil
	case codes.NotFound, codes.InvalidArgument:
		return cmp.Or(status.Convert(err).Message(), status.Code(err).String()), nil
	}
	return "", c.describe(ctx, err, 0)
}

// describe keeps the decider's own words, which may quote an object, out of logs.
func (c *Client) describe(ctx context.Context, err error, size int64) error {
	s := status.Convert(err)
	switch {
	case isTooLarge(s, size):
		return admit.ErrTooLarge
	case c.connection.empty.Load():
		return admit.ErrNoEndpoints
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case expired(ctx) || s.Code() == codes.DeadlineExceeded:
		return ErrTimeout
	case s.Code() == codes.Unavailable:
		return &admit.PrivateError{Public: ErrUnreachable, Detail: s.Message()}
	}
	return &admit.PrivateError{Public: fmt.Errorf("it answered with gRPC status %s", s.Code()), Detail: s.Message()}
}

// isTooLarge tells a refusal for size from the other things that its status code can
// mean: a busy server, or an answer too large for the gateway.
func isTooLarge(s *status.Status, size int64) bool {
	if s.Code() != codes.ResourceExhausted && s.Code() != codes.OutOfRange {
		return false
	}
	message := strings.ToLower(s.Message())
	if exceeds(s, maxResponse) {
		return false
	}
	// The wordings of the Go, C, Node, Java and Rust servers.
	return size > 1<<20 || slices.ContainsFunc([]string{"larger than max", "exceeds maximum size", "too large"}, func(wording string) bool {
		return strings.Contains(message, wording)
	})
}
