package harness

import (
	"context"
	"net"
	"path/filepath"
	"sync"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

type (
	// Request is what a decider gets.
	Request = pb.DecisionRequest
	// Response is what it answers.
	Response = pb.DecisionResponse
	// Answer is a decider's logic. It runs on a server's goroutine.
	Answer func(*Request) *Response
	// Script is an Answer that can also hang or fail.
	Script func(context.Context, *Request) (*Response, error)
)

// Allow is the Answer that allows.
func Allow(*Request) *Response {
	return &Response{Verdict: &pb.DecisionResponse_Allow{Allow: new(pb.Allow)}}
}

// Always gives one response.
func Always(response *Response) Answer { return func(*Request) *Response { return response } }

// Deny denies with a message.
func Deny(message string) Answer { return DenyWith(&pb.Deny{Message: message}) }

// DenyWith denies in any way.
func DenyWith(denial *pb.Deny) Answer {
	return Always(&Response{Verdict: &pb.DecisionResponse_Deny{Deny: denial}})
}

// MergePatch answers with one.
func MergePatch(json string) Answer {
	return patch(&pb.Patch{Format: &pb.Patch_MergePatch{MergePatch: json}})
}

// JSONPatch answers with one.
func JSONPatch(json string) Answer {
	return patch(&pb.Patch{Format: &pb.Patch_JsonPatch{JsonPatch: json}})
}

func patch(p *pb.Patch) Answer {
	return Always(&Response{Verdict: &pb.DecisionResponse_Patch{Patch: p}})
}

// Recorder is a decider without an SDK, so it can answer what no SDK would. It keeps the
// requests that it gets.
type Recorder struct {
	pb.UnimplementedDeciderServiceServer
	*grpc.Server
	// Endpoint is where it listens, and At the same as a field of a spec.
	Endpoint *v1alpha1.Endpoint
	At       string

	script   Script
	mu       sync.Mutex
	requests []*Request
}

// Serve runs a Recorder on loopback until the test ends.
func (e *Env) Serve(answer Answer, options ...grpc.ServerOption) *Recorder {
	return e.ServeScript(func(_ context.Context, req *Request) (*Response, error) { return answer(req), nil }, options...)
}

// ServeScript is Serve for a Script.
func (e *Env) ServeScript(script Script, options ...grpc.ServerOption) *Recorder {
	listener := e.Listen()
	address := listener.Addr().String()
	r := &Recorder{script: script, Endpoint: &v1alpha1.Endpoint{Address: address}, At: At(address)}
	r.Server = e.ServeGRPC(listener, &pb.DeciderService_ServiceDesc, r, options...)
	return r
}

// ServeGRPC runs a service until the test ends.
func (e *Env) ServeGRPC(listener net.Listener, description *grpc.ServiceDesc, service any, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options, grpc.MaxRecvMsgSize(decider.MaxMessageSize))...)
	server.RegisterService(description, service)
	go func() { _ = server.Serve(listener) }() // until Stop
	e.Cleanup(server.Stop)
	return server
}

// Decide implements pb.DeciderServiceServer.
func (r *Recorder) Decide(ctx context.Context, req *Request) (*Response, error) {
	r.mu.Lock()
	r.requests = append(r.requests, req)
	r.mu.Unlock()
	return r.script(ctx, req)
}

// DecideStream implements pb.DeciderServiceServer.
func (r *Recorder) DecideStream(stream pb.DeciderService_DecideStreamServer) error {
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		answer, err := r.Decide(stream.Context(), req)
		if err == nil {
			answer = proto.CloneOf(answer) // calls may share one
			answer.Sequence = req.GetSequence()
			err = stream.Send(answer)
		}
		if err != nil {
			return err
		}
	}
}

// Take returns the requests since the last Take, in order of arrival.
func (r *Recorder) Take() (requests []*Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, r.requests = r.requests, nil
	return requests
}

// TakeOne is Take when there must be exactly one request.
func (r *Recorder) TakeOne(t require.TestingT) *Request {
	requests := r.Take()
	require.Len(t, requests, 1)
	return requests[0]
}

// TakeLast is Take for an action that may be reviewed more than once, such as a Pod's
// deletion or a write that the API server retries.
func (r *Recorder) TakeLast(t require.TestingT) *Request {
	requests := r.Take()
	require.NotEmpty(t, requests, "the decider was not called")
	return requests[len(requests)-1]
}

// Listen opens a loopback port until the test ends.
func (e *Env) Listen() net.Listener {
	e.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(e, err)
	e.Cleanup(func() { listener.Close() })
	return listener
}

// FreeAddr returns a loopback address that nobody listens on.
func (e *Env) FreeAddr() string {
	e.Helper()
	address, err := testbed.FreeAddr()
	require.NoError(e, err)
	return address
}

// StartListener runs a decider's program, and waits until it listens on an address.
func (e *Env) StartListener(address string, command testbed.Command) *testbed.Process {
	e.Helper()
	command.Args = append(command.Args, "--listen="+address)
	process := e.Start(command)
	require.NoError(e, process.WaitUntil(e.Context(), testbed.Listening(address)))
	return process
}

// StartTeam runs a team's decider on the Go SDK: see package teamdecider.
func (e *Env) StartTeam(address string, flags ...string) *testbed.Process {
	e.Helper()
	return e.StartListener(address, testbed.Command{Path: filepath.Join(e.Root, "bin", "teamdecider"), Args: flags})
}
