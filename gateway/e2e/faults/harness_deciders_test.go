package faults_test

import (
	"context"
	"net"
	"os"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// asDeciderVariable makes the test binary a decider, which can then be killed.
const asDeciderVariable = "FAULTS_AS_DECIDER"

const (
	// forbidden is the label that deciders deny, with the message refusal.
	forbidden, refusal = "forbidden=true", "no entry"
	mostReplicas       = 100
)

func isForbidden(labels map[string]string) bool { return labels["forbidden"] == "true" }

// teamHandlers are a team's decider on the Go SDK.
func teamHandlers() decider.Handlers {
	return decider.Handlers{
		// guard denies forbidden objects, the removal of held ones, and too many replicas.
		"guard": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
			replicas, _ := req.Object().Get("spec", "replicas").Int()
			if req.Object().Label("forbidden") == "true" || replicas > mostReplicas || req.IsEviction() && req.Object().Label("held") == "true" {
				return decider.Deny(refusal)
			}
			return decider.Allow()
		}),
		// stamp copies the label serial to stamp, and rounds replicas up to an even number.
		"stamp": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
			req.Object().Get("metadata", "labels", "stamp").Set(req.Object().Label("serial"))
			if replicas, scales := req.Object().Get("spec", "replicas").Int(); scales {
				req.Object().Get("spec", "replicas").Set(replicas + replicas%2)
			}
			return decider.Allow()
		}),
		"crash": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
			if req.Object().Label("fatal") == "true" {
				os.Exit(1)
			}
			return decider.Deny(refusal)
		}),
		"panic": decider.Func(func(_ context.Context, req *decider.Request) decider.Result { panic(req.Object().JSON()) }),
	}
}

// startTeam runs teamHandlers in a process of their own.
func (e *env) startTeam(address string) *testbed.Process {
	e.Helper()
	self, err := os.Executable()
	require.NoError(e, err)
	return e.startListener(address, testbed.Command{Path: self, Args: []string{"--listen=" + address}, Env: []string{asDeciderVariable + "=1"}})
}

type (
	request  = pb.DecisionRequest
	response = pb.DecisionResponse
	stream   = grpc.BidiStreamingServer[request, response]
	// script is a decider without an SDK, which can answer what no SDK would.
	script func(context.Context, *request) (*response, error)
)

func allow() *response { return &response{Verdict: &pb.DecisionResponse_Allow{Allow: new(pb.Allow)}} }

func deny(message string) *response {
	return &response{Verdict: &pb.DecisionResponse_Deny{Deny: &pb.Deny{Message: message}}}
}

func jsonPatch(text string) *response {
	return &response{Verdict: &pb.DecisionResponse_Patch{Patch: &pb.Patch{Format: &pb.Patch_JsonPatch{JsonPatch: text}}}}
}

func mergePatch(text string) *response {
	return &response{Verdict: &pb.DecisionResponse_Patch{Patch: &pb.Patch{Format: &pb.Patch_MergePatch{MergePatch: text}}}}
}

func always(answer *response) script {
	return func(context.Context, *request) (*response, error) { return answer, nil }
}

func hang(ctx context.Context, _ *request) (*response, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// service answers both kinds of call from a script.
type service struct {
	pb.UnimplementedDeciderServiceServer
	script script
	// repeats is how many more times each answer is sent on a stream.
	repeats int
	// unnumbered answers lack their request's sequence.
	unnumbered bool
}

func (s service) Decide(ctx context.Context, req *request) (*response, error) {
	return s.script(ctx, req)
}

func (s service) DecideStream(calls stream) error {
	for {
		req, err := calls.Recv()
		if err != nil {
			return err
		}
		answer, err := s.script(calls.Context(), req)
		if err == nil && !s.unnumbered {
			answer = proto.CloneOf(answer) // calls may share one
			answer.Sequence = req.GetSequence()
		}
		for sent := 0; err == nil && sent <= s.repeats; sent++ {
			err = calls.Send(answer)
		}
		if err != nil {
			return err
		}
	}
}

// serve runs a script until the test ends, and returns the endpoint field that names it.
func (e *env) serve(s script, options ...grpc.ServerOption) string {
	return e.serveOn(e.listen(), service{script: s}, options...)
}

func (e *env) serveOn(listener net.Listener, s service, options ...grpc.ServerOption) string {
	server := grpc.NewServer(append(options, grpc.MaxRecvMsgSize(decider.MaxMessageSize))...)
	pb.RegisterDeciderServiceServer(server, s)
	go func() { _ = server.Serve(listener) }() // until Stop
	e.Cleanup(server.Stop)
	return at(listener.Addr().String())
}

// serveTCP hands each connection to a function, and then closes it.
func (e *env) serveTCP(listener net.Listener, handle func(net.Conn)) string {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return at(listener.Addr().String())
}

func (e *env) listen() net.Listener {
	e.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(e, err)
	e.Cleanup(func() { listener.Close() })
	return listener
}
