package e2e

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

type (
	request  = posternv1.DecisionRequest
	response = posternv1.DecisionResponse
	// answer is a decider's logic. It runs on a server's goroutine.
	answer func(*request) *response
)

func allow(*request) *response {
	return &response{Verdict: &posternv1.DecisionResponse_Allow{Allow: &posternv1.Allow{}}}
}

func deny(message string) answer { return denyWith(&posternv1.Deny{Message: message}) }

func denyWith(denial *posternv1.Deny) answer {
	return func(*request) *response { return &response{Verdict: &posternv1.DecisionResponse_Deny{Deny: denial}} }
}

func mergePatch(json string) answer {
	return patchWith(&posternv1.Patch{Format: &posternv1.Patch_MergePatch{MergePatch: json}})
}

func jsonPatch(json string) answer {
	return patchWith(&posternv1.Patch{Format: &posternv1.Patch_JsonPatch{JsonPatch: json}})
}

func patchWith(patch *posternv1.Patch) answer {
	return func(*request) *response { return &response{Verdict: &posternv1.DecisionResponse_Patch{Patch: patch}} }
}

// field returns the value at a gjson path such as "spec.containers.0.name", as
// text, or "" if there is none.
func field(json, path string) string { return gjson.Get(json, path).String() }

// recorder is a decider that keeps the requests that it gets.
type recorder struct {
	posternv1.UnimplementedDeciderServiceServer
	endpoint *v1alpha1.Endpoint
	server   *grpc.Server
	answer   answer

	mu       sync.Mutex
	requests []*request
}

// serve runs a recorder on loopback until the test ends.
func (e *env) serve(answer answer) *recorder {
	e.t.Helper()
	r := &recorder{answer: answer}
	var addr net.Addr
	r.server, addr = serveGRPC(e.t, "tcp", "127.0.0.1:0", r)
	r.endpoint = &v1alpha1.Endpoint{Address: addr.String()}
	return r
}

// serveSDK runs a handler on the Go SDK's server until the test ends.
func (e *env) serveSDK(handler decider.Handler) *v1alpha1.Endpoint {
	e.t.Helper()
	listener, err := decider.Listen("127.0.0.1:0")
	require.NoError(e.t, err)
	served := make(chan error, 1)
	go func() { served <- decider.Serve(e.t.Context(), listener, decider.Handlers{"only": handler}) }()
	e.t.Cleanup(func() { require.NoError(e.t, receive(e.t, served)) })
	return &v1alpha1.Endpoint{Address: listener.Addr().String()}
}

func serveGRPC(t *testing.T, network, address string, service posternv1.DeciderServiceServer) (*grpc.Server, net.Addr) {
	t.Helper()
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	server := grpc.NewServer()
	posternv1.RegisterDeciderServiceServer(server, service)
	go func() { _ = server.Serve(listener) }() // Ends with Stop.
	t.Cleanup(server.Stop)
	return server, listener.Addr()
}

func (r *recorder) Decide(_ context.Context, req *request) (*response, error) {
	r.mu.Lock()
	r.requests = append(r.requests, req)
	r.mu.Unlock()
	return r.answer(req), nil
}

func (r *recorder) DecideStream(stream grpc.BidiStreamingServer[request, response]) error {
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		resp, _ := r.Decide(stream.Context(), req)
		if err := stream.Send(resp); err != nil {
			return err
		}
	}
}

// take returns the requests since the last take, in order of arrival.
func (r *recorder) take() []*request {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.requests
	r.requests = nil
	return requests
}

// takeOne is take when there must be exactly one request.
func (r *recorder) takeOne(t *testing.T) *request {
	t.Helper()
	requests := r.take()
	require.Len(t, requests, 1)
	return requests[0]
}

// takeLast is take for an action that may be reviewed more than once, such as a
// Pod's deletion or a write that the API server retries.
func (r *recorder) takeLast(t *testing.T) *request {
	t.Helper()
	requests := r.take()
	require.NotEmpty(t, requests, "the decider was not called")
	return requests[len(requests)-1]
}

// callers lists the Decider behind each request.
func callers(requests []*request) []string {
	var names []string
	for _, req := range requests {
		names = append(names, req.GetDecider())
	}
	return names
}

// held is a recorder that allows everything, but not before release.
type held struct {
	*recorder
	// called is closed when the first request arrives.
	called  chan struct{}
	release func()
}

func (e *env) serveHeld() *held {
	e.t.Helper()
	released, release := context.WithCancel(e.t.Context())
	h := &held{called: make(chan struct{}), release: release}
	announce := sync.OnceFunc(func() { close(h.called) })
	h.recorder = e.serve(func(req *request) *response {
		announce()
		<-released.Done()
		return allow(req)
	})
	return h
}
