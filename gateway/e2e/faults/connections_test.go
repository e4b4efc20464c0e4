package faults_test

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADeciderIsDialedOftenHoweverLongItIsDown(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	var attempts atomic.Int64
	listener, err := net.Listen("tcp", e.freeAddr())
	require.NoError(t, err)
	defer listener.Close()
	e.declare("guard", on("CREATE", "configmaps"), "handler: guard", e.serveTCP(listener, func(net.Conn) { attempts.Add(1) }))
	g := e.start(unregistered)

	// No review prompts these. With pauses that kept growing they would take minutes.
	e.eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, attempts.Load(), sized[int64](20, 60)) })
	require.NoError(t, listener.Close())
	e.startTeam(listener.Addr().String())

	e.eventually(func(t *assert.CollectT) {
		assert.Equal(t, allowed, outcome(g.ask(e.Context(), "/validate", e.creation(configMap("{}")))))
	})
}

// A server with gRPC's defaults hangs up on a client that pings within five minutes.
func TestADeciderIsNotPingedDuringALongCall(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	var received transcript
	server := e.listen()
	e.serveOn(server, service{script: hang})
	// gRPC cannot ping more often than every ten seconds.
	e.declare("hanging", on("CREATE", "configmaps"), sized("timeout: 12s", "timeout: 25s"), e.serveTCP(e.listen(), func(gateway net.Conn) {
		if decider, err := net.Dial("tcp", server.Addr().String()); err == nil {
			defer decider.Close()
			go func() { _, _ = io.Copy(gateway, decider) }() // until either side closes
			_, _ = io.Copy(decider, io.TeeReader(gateway, &received))
		}
	}))

	got := outcome(e.start(unregistered).ask(t.Context(), "/validate", e.creation(configMap("{}"))))

	assert.Contains(t, got, "did not answer in time")
	assert.Contains(t, received.String(), "reviewed")
	const pingFrame = "\x00\x00\x08\x06\x00\x00\x00\x00\x00"
	assert.NotContains(t, received.String(), pingFrame)
}

func TestProxyVariablesDoNotDivertCallsToDeciders(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	server, proxy := e.listen(), e.listen()
	e.serveOn(server, service{script: always(allow())})
	e.serveTCP(proxy, func(net.Conn) {})
	_, port, err := net.SplitHostPort(server.Addr().String())
	require.NoError(t, err)
	// Go never uses a proxy for 127.0.0.1. It does for 0.0.0.0, which leads there too.
	e.declare("open", on("CREATE", "configmaps"), "endpoint: {address: '0.0.0.0:"+port+"', tls: {plaintext: true}}")
	command := e.command(unregistered)
	command.Env = append(command.Env, "HTTPS_PROXY=http://"+proxy.Addr().String(), "NO_PROXY=", "no_proxy=")

	assert.Equal(t, allowed, outcome(e.startCommand(command).ask(t.Context(), "/validate", e.creation(configMap("{}")))))
}
