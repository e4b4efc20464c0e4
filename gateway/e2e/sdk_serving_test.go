package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
	"github.com/postern-dev/postern/gateway/internal/testbed/sdks"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

func TestEachSDKRefusesBadSettings(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		dir := t.TempDir()
		file := filepath.Join(dir, "file")
		require.NoError(t, os.WriteFile(file, []byte("kept"), 0o600))
		taken := startExample(t, language, "eviction", "--debug-listen=unix://"+shortSocket())
		for _, c := range [][]string{
			{"is not a loopback address", "POSTERN_LISTEN=:0"},
			{"is not a loopback address", "POSTERN_PLAINTEXT=true", "--debug-listen=0.0.0.0:0"},
			{"contradict", "POSTERN_TLS_DIR=" + dir, "--plaintext"},
			{"must be true or false", "POSTERN_PLAINTEXT=maybe"},
			{"--tls-dir", "POSTERN_TLS_DIR=" + filepath.Join(dir, "absent")},
			{"neither HOST:PORT nor unix:///PATH", "POSTERN_LISTEN=9000"},
			{"in use", "POSTERN_LISTEN=" + taken.Addr},
			{"another process is serving it", "POSTERN_LISTEN=unix://" + strings.TrimPrefix(taken.DebugAddr, "unix://")},
			{"not a socket", "POSTERN_DEBUG_LISTEN=unix://" + file},
		} {
			command := sdks.Command(suite.Root, language, "eviction", suite.Logs, c[2:]...)
			command.Env = append(command.Env, c[1])
			process, err := testbed.Start(command)
			require.NoError(t, err)
			t.Cleanup(process.Kill)
			harness.Receive(t, process.Exited())
			assert.ErrorContains(t, process.Stop(), c[0], c[1:])
		}
		assert.FileExists(t, file)
	})
}

// shortSocket avoids t.TempDir, whose names can exceed what a socket's may be.
func shortSocket() string { return filepath.Join(suite.Logs, harness.UniqueName()) }

func TestEachSDKReplacesADeadSocketAndLogsNoObject(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		socket := shortSocket()
		dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
		require.NoError(t, err)
		dead.SetUnlinkOnClose(false)
		require.NoError(t, dead.Close())
		server := startExample(t, language, "conformance", "--listen", "unix://"+socket)
		service := posternv1.NewDeciderServiceClient(newEnv(t).Dial("unix://"+socket, nil))

		for _, object := range []string{"{\"password\":\n    \"hunter2\"}", `{"password": hunter2}`} {
			_, err = service.Decide(t.Context(), &request{Handler: "answer", Params: `{"verdict": "crash"}`, Object: object})
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "hunter2")
		}

		require.NoError(t, server.Stop())
		assert.Regexp(t, `conformance\.(py|js)|handlers\.go`, server.Log(), "the crash's place")
		assert.NotContains(t, server.Log(), "hunter2")
	})
}

func TestEachSDKDrains(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		server := startExample(t, language, "conformance")
		conn := newEnv(t).Dial(server.Addr, nil)
		service := posternv1.NewDeciderServiceClient(conn)
		watch, err := grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		require.NoError(t, err)
		health, err := watch.Recv()
		require.NoError(t, err)
		require.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.Status)
		roundTrip := func(stream posternv1.DeciderService_DecideStreamClient) {
			require.NoError(t, stream.Send(&request{Handler: "answer"}))
			_, err := stream.Recv()
			require.NoError(t, err)
		}
		idle, err := service.DecideStream(t.Context())
		require.NoError(t, err)
		busy, err := service.DecideStream(t.Context())
		require.NoError(t, err)
		roundTrip(busy)
		// Longer than an idle stream is waited for.
		require.NoError(t, busy.Send(&request{Handler: "answer", Params: `{"sleepMillis": 3000}`}))
		for range 20 {
			roundTrip(idle) // by when the slow request has been taken up
		}

		require.NoError(t, server.Stop())

		answer, err := busy.Recv()
		require.NoError(t, err)
		assert.NotNil(t, answer.GetAllow())
		assert.NotContains(t, server.Log(), "abandoning")
		if health, err := watch.Recv(); err == nil {
			assert.Equal(t, grpc_health_v1.HealthCheckResponse_NOT_SERVING, health.Status)
		}
	})
}

func TestEachSDKStoppedUnderLoadLosesNoCall(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		server := startExample(t, language, "conformance")
		service := posternv1.NewDeciderServiceClient(newEnv(t).Dial(server.Addr, nil))
		var callers, underWay sync.WaitGroup
		for range 16 {
			underWay.Add(1)
			callers.Go(func() {
				for i := range 50 {
					_, err := service.Decide(t.Context(), &request{Handler: "answer"})
					if i == 0 {
						underWay.Done()
					}
					// The gateway takes an unavailable call to another replica.
					if !assert.Contains(t, []codes.Code{codes.OK, codes.Unavailable}, status.Code(err), err) || err != nil {
						return
					}
				}
			})
		}
		underWay.Wait()
		assert.NoError(t, server.Stop())
		callers.Wait()
	})
}
