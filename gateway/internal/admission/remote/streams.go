package remote

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// streamLifetime is short because a stream stays with one replica: load reaches
// new replicas only through new streams, and a stopping server waits for old ones.
const streamLifetime = 2 * time.Second

// errOutOfSequence marks a server whose streams cannot be trusted.
var errOutOfSequence = errors.New("an answer does not have its request's sequence")

// streams lends each call a DecideStream of its own. A stream comes back only
// after a clean exchange, so a late answer can never meet the next request.
type streams struct {
	mu       sync.Mutex
	idle     []*stream // longest idle first, which takes the replicas in turn
	open     int
	replicas int
}

type stream struct {
	pb.DeciderService_DecideStreamClient
	cancel   context.CancelFunc
	timeout  *time.Timer // cancels the stream at the deadline of the call in flight
	sequence uint64
	expired  bool // guarded by streams.mu
}

// exchange heeds only the deadline of its context, which costs less than watching it.
func (s *streams) exchange(ctx context.Context, service pb.DeciderServiceClient, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	st := s.take()
	if st == nil {
		var err error
		if st, err = s.start(ctx, service); err != nil {
			s.giveBack(st, false)
			return nil, err
		}
	}
	deadline, _ := ctx.Deadline()
	st.timeout.Reset(time.Until(deadline))
	response, err := st.roundTrip(request)
	s.giveBack(st, st.timeout.Stop() && err == nil)
	return response, err
}

// take returns an idle stream, or nil if the caller must start one.
func (s *streams) take() *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 || s.open < s.replicas {
		s.open++
		return nil
	}
	st := s.idle[0]
	s.idle = slices.Delete(s.idle, 0, 1)
	return st
}

func (s *streams) start(ctx context.Context, service pb.DeciderServiceClient) (st *stream, err error) {
	life, cancel := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, cancel)()
	st = &stream{cancel: cancel, timeout: time.AfterFunc(time.Hour, cancel)}
	st.timeout.Stop()
	if st.DeciderService_DecideStreamClient, err = service.DecideStream(life); err == nil {
		time.AfterFunc(streamLifetime, func() { s.expire(st) })
	}
	return st, err
}

func (st *stream) roundTrip(request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	st.sequence++
	request.Sequence = st.sequence
	err := st.Send(request)
	request.Sequence = 0
	if err != nil && !errors.Is(err, io.EOF) { // after io.EOF, Recv tells why
		return nil, err
	}
	response, err := st.Recv()
	switch {
	case errors.Is(err, io.EOF):
		return nil, status.Error(codes.Unavailable, "the stream ended without an answer")
	case err != nil:
		return nil, err
	case response.GetSequence() == st.sequence:
		response.Sequence = 0
		return response, nil
	case st.sequence == 1:
		return response, errOutOfSequence // the first answer can only be to the first request
	}
	return nil, errOutOfSequence
}

func (s *streams) giveBack(st *stream, clean bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if clean && !st.expired {
		s.idle = append(s.idle, st)
		return
	}
	s.open--
	if clean {
		go st.finish()
	} else {
		st.cancel()
	}
}

func (s *streams) expire(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st.expired = true
	if i := slices.Index(s.idle, st); i >= 0 {
		s.idle, s.open = slices.Delete(s.idle, i, i+1), s.open-1
		go st.finish()
	}
}

// spreadOver starts afresh on a new set of replicas, with a stream for each.
func (s *streams) spreadOver(replicas int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.idle {
		go st.finish()
	}
	s.replicas, s.open, s.idle = replicas, s.open-len(s.idle), nil
}

// finish ends a stream politely, so that its server logs no error.
func (st *stream) finish() {
	defer st.cancel()
	st.timeout.Reset(time.Second)
	defer st.timeout.Stop()
	if st.CloseSend() == nil {
		_, _ = st.Recv() // waits for the server's end
	}
}
