package decider_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/postern-dev/postern/decider"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

var allowAll = decider.Handlers{"allow": always(decider.Allow())}

type running struct {
	address string
	stop    context.CancelFunc
	wait    func() error
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	l, err := decider.Listen(address)
	require.NoError(t, err)
	return l
}

func serveOn(t *testing.T, l net.Listener, h decider.Handlers, options ...decider.Option) running {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	// Longer than a test may take, so that a drain which waits for it is noticed.
	defaults := []decider.Option{decider.WithLogger(slog.New(slog.DiscardHandler)), decider.WithDrainTimeout(time.Hour)}
	go func() { done <- decider.Serve(ctx, l, h, append(defaults, options...)...) }()
	server := running{l.Addr().String(), stop, sync.OnceValue(func() error { return <-done })}
	t.Cleanup(func() { assert.NoError(t, server.wait()) })
	return server
}

func serve(t *testing.T, h decider.Handlers, options ...decider.Option) running {
	t.Helper()
	return serveOn(t, listen(t, "127.0.0.1:0"), h, options...)
}

func dial(t *testing.T, address string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	defaults := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}
	conn, err := grpc.NewClient(address, append(defaults, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func call(t *testing.T, address string, options ...grpc.DialOption) error {
	t.Helper()
	_, err := posternv1.NewDeciderServiceClient(dial(t, address, options...)).Decide(t.Context(), &posternv1.DecisionRequest{})
	return err
}

func openStream(t *testing.T, conn *grpc.ClientConn, first *posternv1.DecisionRequest) posternv1.DeciderService_DecideStreamClient {
	t.Helper()
	stream, err := posternv1.NewDeciderServiceClient(conn).DecideStream(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(first))
	return stream
}

func TestDecideAndCheck(t *testing.T) {
	client := posternv1.NewDeciderServiceClient(dial(t, serve(t, decider.Handlers{
		"deny": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
			req.Warn("w\xff")
			req.Audit("k\xff", "v\xff")
			return decider.Deny("m\xff", decider.Violation{Field: "f\xff", Message: "v\xff"}).WithReason(decider.Invalid)
		}),
	}).address))

	response, err := client.Decide(t.Context(), &posternv1.DecisionRequest{})
	require.NoError(t, err)
	deny := response.GetDeny()
	assert.Equal(t, decider.Invalid, deny.GetReason())
	assert.Equal(t, "m\uFFFDf\uFFFDv\uFFFD", deny.GetMessage()+deny.GetViolations()[0].GetField()+deny.GetViolations()[0].GetMessage())
	assert.Equal(t, []string{"w\uFFFD"}, response.GetWarnings())
	assert.Equal(t, map[string]string{"k\uFFFD": "v\uFFFD"}, response.GetAuditAnnotations())

	for want, check := range map[codes.Code]*posternv1.CheckRequest{
		codes.OK: {Handler: "deny"}, codes.NotFound: {Handler: "other"}, codes.InvalidArgument: {Params: `{"a":1}`},
	} {
		_, err := client.Check(t.Context(), check)
		assert.Equal(t, want, status.Code(err))
	}
}

func TestStream(t *testing.T) {
	conn := dial(t, serve(t, decider.Handlers{
		"echo": decider.Func(func(_ context.Context, req *decider.Request) decider.Result { return decider.Deny(req.Name) }),
		"wait": decider.Func(func(ctx context.Context, _ *decider.Request) decider.Result {
			<-ctx.Done()
			return decider.Fail(ctx.Err())
		}),
	}).address)

	stream := openStream(t, conn, &posternv1.DecisionRequest{Handler: "echo", Name: "1"})
	for _, name := range []string{"1", "11", "111"} {
		response, err := stream.Recv()
		require.NoError(t, err)
		assert.Equal(t, name, response.GetDeny().GetMessage())
		require.NoError(t, stream.Send(&posternv1.DecisionRequest{Handler: "echo", Name: name + "1"}))
	}
	require.NoError(t, stream.CloseSend())
	_, err := stream.Recv()
	require.NoError(t, err)
	_, err = stream.Recv()
	assert.Equal(t, io.EOF, err)

	_, err = openStream(t, conn, &posternv1.DecisionRequest{Handler: "wait", TimeLeft: durationpb.New(time.Millisecond)}).Recv()
	assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
	_, err = openStream(t, conn, &posternv1.DecisionRequest{Handler: "other"}).Recv()
	assert.Equal(t, codes.NotFound, status.Code(err))
}

func TestMessageSize(t *testing.T) {
	conn := dial(t, serve(t, allowAll).address)
	for size, want := range map[int]codes.Code{decider.MaxMessageSize - 5: codes.OK, decider.MaxMessageSize - 4: codes.ResourceExhausted} {
		request := &posternv1.DecisionRequest{Uid: strings.Repeat("x", size)} // five bytes of framing
		_, err := posternv1.NewDeciderServiceClient(conn).Decide(t.Context(), request)
		assert.Equal(t, want, status.Code(err))
		_, err = openStream(t, conn, request).Recv()
		assert.Equal(t, want, status.Code(err))
	}
}

func TestAPanicFailsOneCallAndLeaksNothing(t *testing.T) {
	var log strings.Builder
	server := serve(t, decider.Handlers{"h": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		if req.Object().Exists() {
			panic(req.Object().JSON())
		}
		return decider.Allow()
	})}, decider.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))

	_, err := openStream(t, dial(t, server.address), &posternv1.DecisionRequest{Object: `"hunter2"`}).Recv()
	assert.Equal(t, codes.Internal, status.Code(err))
	require.NoError(t, call(t, server.address))
	server.stop()
	require.NoError(t, server.wait())
	assert.Contains(t, log.String(), "serve_test.go")
	assert.NotContains(t, log.String()+err.Error(), "hunter2")
}

func TestReflectionAndHealth(t *testing.T) {
	conn := dial(t, serve(t, allowAll).address)
	for _, service := range []string{"", "postern.v1.DeciderService"} {
		health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		require.NoError(t, err)
		assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())
	}
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(&reflectionv1.ServerReflectionRequest{
		MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "postern.v1.DeciderService"},
	}))
	response, err := stream.Recv()
	require.NoError(t, err)
	assert.NotEmpty(t, response.GetFileDescriptorResponse().GetFileDescriptorProto())
}

// blocking returns a handler that announces each call and holds it until release.
func blocking() (handler decider.Handler, entered, release chan struct{}) {
	entered, release = make(chan struct{}), make(chan struct{})
	return decider.Func(func(ctx context.Context, _ *decider.Request) decider.Result {
		entered <- struct{}{}
		<-release
		if ctx.Err() != nil {
			return decider.Fail(ctx.Err())
		}
		return decider.Allow()
	}), entered, release
}

func TestDraining(t *testing.T) {
	slow, entered, release := blocking()
	server := serve(t, decider.Handlers{"slow": slow, "quick": always(decider.Allow())})
	conn := dial(t, server.address)

	idle := openStream(t, conn, &posternv1.DecisionRequest{Handler: "quick"})
	_, err := idle.Recv()
	require.NoError(t, err)
	watch, err := grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)
	busy := openStream(t, conn, &posternv1.DecisionRequest{Handler: "slow"})
	unary := make(chan error, 1)
	go func() {
		_, err := posternv1.NewDeciderServiceClient(conn).Decide(t.Context(), &posternv1.DecisionRequest{Handler: "slow"})
		unary <- err
	}()
	<-entered
	<-entered

	server.stop()
	_, err = idle.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err))

	close(release)
	require.NoError(t, <-unary)
	response, err := busy.Recv()
	require.NoError(t, err)
	assert.NotNil(t, response.GetAllow())
	_, err = busy.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.NoError(t, server.wait())
}

func TestDrainingIsBounded(t *testing.T) {
	stuck, entered, release := blocking()
	defer close(release)
	server := serve(t, decider.Handlers{"stuck": stuck}, decider.WithDrainTimeout(10*time.Millisecond))
	stream := openStream(t, dial(t, server.address), &posternv1.DecisionRequest{})
	<-entered
	server.stop()
	require.NoError(t, server.wait())
	_, err := stream.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err))
}

func TestServeWithAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l := listen(t, "127.0.0.1:0")
	require.NoError(t, decider.Serve(ctx, l, allowAll))
	assert.ErrorIs(t, l.Close(), net.ErrClosed)
}

func TestServeInMemory(t *testing.T) {
	l := bufconn.Listen(1 << 16)
	serveOn(t, l, allowAll)
	assert.NoError(t, call(t, "passthrough:///memory", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return l.DialContext(ctx)
	})))
}

// public is a loopback listener that claims to be on every interface.
type public struct{ net.Listener }

func (public) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv6unspecified, Port: 9000} }

func TestPlaintextOnTheNetworkIsAChoice(t *testing.T) {
	l := listen(t, "127.0.0.1:0")
	assert.ErrorContains(t, decider.Serve(t.Context(), public{l}, allowAll), "set --tls-dir, or --plaintext")
	assert.ErrorIs(t, l.Close(), net.ErrClosed)

	l = listen(t, "127.0.0.1:0")
	serveOn(t, public{l}, allowAll, decider.WithPlaintext())
	assert.NoError(t, call(t, l.Addr().String()))
}

func TestListenOnAUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: "d.sock"})
	require.NoError(t, err)
	dead.SetUnlinkOnClose(false)
	require.NoError(t, dead.Close())

	serveOn(t, listen(t, "unix://d.sock"), allowAll)
	_, err = decider.Listen("unix://d.sock")
	require.ErrorContains(t, err, "another process is serving it")
	require.NoError(t, call(t, "unix:d.sock"))

	file := filepath.Join(t.TempDir(), "notes")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, err = decider.Listen("unix://" + file)
	require.ErrorContains(t, err, "not a socket")
	assert.FileExists(t, file)

	for _, address := range []string{"", "9000", "unix://", "http://localhost:9000", "unix:/d.sock"} {
		_, err = decider.Listen(address)
		assert.ErrorContains(t, err, "neither HOST:PORT nor unix:///PATH", address)
	}
}
