package install_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// forbiddenLabel names the Decider that must refuse an object.
const forbiddenLabel = "forbidden-by"

func refusal(name string) string { return "no entry, says " + name }

// server is one replica of a team's decider, on the Go SDK. Its handler "refuse"
// reads forbiddenLabel, and "stamp" adds the Decider's name as a label.
type server struct {
	address     string
	calls       atomic.Int64
	traceparent atomic.Value
	stop        func()
}

func (c cluster) serve(address string, options ...decider.Option) *server {
	c.t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(c.t, err)
	s := &server{address: listener.Addr().String()}
	handlers := decider.Handlers{
		"refuse": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
			s.calls.Add(1)
			s.traceparent.Store(req.Proto().GetTraceContext()["traceparent"])
			if name := req.Proto().GetDecider(); req.Object().Get("metadata", "labels", forbiddenLabel).Text() == name {
				return decider.Deny(refusal(name))
			}
			return decider.Allow()
		}),
		"stamp": decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
			req.Object().Get("metadata", "labels", req.Proto().GetDecider()).Set("stamped")
			return decider.Allow()
		}),
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- decider.Serve(ctx, listener, handlers, append(options, decider.WithLogger(slog.New(slog.DiscardHandler)))...)
	}()
	s.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(c.owner, <-ended)
	})
	c.owner.Cleanup(s.stop)
	return s
}

// serveLocally runs a decider on loopback, and returns the spec of a Decider that
// has it refuse ConfigMaps.
func (c cluster) serveLocally() (*server, string) {
	c.t.Helper()
	s := c.serve("127.0.0.1:0")
	return s, fmt.Sprintf("handler: refuse, endpoint: {address: %q}, %s", s.address, onConfigMaps)
}

// installTeam installs the team chart as the Service guard in db.
func (c cluster) installTeam(values string) {
	c.t.Helper()
	c.sh("helm install guard deploy/charts/decider -n " + db + " --set image=guard -f " + writeFile(c.t, values))
}

// serveIn runs a replica with the Secret that the team's Deployment mounts.
func (c cluster) serveIn(sandbox *sandbox, address string) *server {
	c.t.Helper()
	var options []decider.Option
	for _, variable := range sandbox.command(sandbox.Containers[0]).Env {
		if dir, found := strings.CutPrefix(variable, "POSTERN_TLS_DIR="); found {
			options = append(options, decider.WithTLSDir(dir))
		}
	}
	require.Len(c.t, options, 1)
	return c.serve(address, options...)
}

// team is a decider with mutual TLS whose Service leads to loopback.
type team struct {
	service *testbed.Balancer
	server  *server
	// sandbox passes from one replica to the next, so a new one too may have stale files.
	sandbox *sandbox
	// endpoint is the field of a Decider's spec that names it.
	endpoint string
}

func (c cluster) newTeam() *team {
	c.t.Helper()
	service := newBalancer(c.t)
	c.installTeam("port: " + service.Port())
	c.leadToLoopback(db, "guard")
	t := &team{service: service, sandbox: c.newSandbox(db, "guard"), endpoint: fmt.Sprintf("endpoint: {service: {namespace: %s, name: guard, port: %s}}", db, service.Port())}
	c.roll(t)
	return t
}

// roll replaces a team's replica, so that the gateway has to shake hands anew.
func (c cluster) roll(t *team) {
	c.t.Helper()
	old := t.server
	t.server = c.serveIn(t.sandbox, "127.0.0.1:0")
	t.service.Set(t.server.address, true)
	if old != nil {
		t.service.Set(old.address, false)
		time.Sleep(endpointLag) // the chart's preStop
		old.stop()
	}
}
