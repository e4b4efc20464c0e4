package e2e

import (
	"crypto/tls"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/sdks"
)

var buildSDKs = sync.OnceValue(func() error { return sdks.Build(root) })

// inEachSDK runs a test for each language, in parallel.
func inEachSDK(t *testing.T, test func(t *testing.T, language string)) {
	t.Parallel()
	require.NoError(t, buildSDKs())
	for _, language := range sdks.Languages() {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			test(t, language)
		})
	}
}

// startExample runs one of an SDK's example servers until the test ends.
func startExample(t *testing.T, language, example string, args ...string) *sdks.Server {
	t.Helper()
	require.NoError(t, buildSDKs())
	return startDecider(t, sdks.Command(root, language, example, runDir, args...))
}

func startDecider(t *testing.T, command testbed.Command) *sdks.Server {
	t.Helper()
	server, err := sdks.Start(t.Context(), command)
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	return server
}

// dialDecider makes a new connection, which is plaintext if config is nil.
func dialDecider(t *testing.T, address string, config *tls.Config) *grpc.ClientConn {
	t.Helper()
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}
