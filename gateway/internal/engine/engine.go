// Package engine plugs the edges into the pipeline. The gateway and every offline
// command get theirs here, so they cannot drift apart.
package engine

import (
	"context"
	"crypto/tls"
	"log/slog"
	"slices"

	"google.golang.org/grpc/test/bufconn"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/stock"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/builtin"
	"github.com/postern-dev/postern/gateway/internal/cluster"
	"github.com/postern-dev/postern/gateway/internal/remote"
)

// Options are the edges.
type Options struct {
	// Cluster is a *cluster.Live, which also finds Services, or any other.
	Cluster admit.Cluster
	// Excluded lists the namespaces in which no decider runs.
	Excluded []string
	// StockAddress is where the stock deciders run. Empty means in this process.
	StockAddress string
	// TLS returns the configuration for calling the server with a name.
	TLS func(serverName string, caBundle []byte) (*tls.Config, error)
	// Wrap, if set, goes around each decider's client.
	Wrap func(admit.Caller) admit.Caller
	Log  *slog.Logger
}

// Engine is a pipeline and its connections to deciders.
type Engine struct {
	Pipeline *admit.Pipeline
	Pool     *remote.Pool

	wrap      func(admit.Caller) admit.Caller
	stopStock func()
}

// New returns an Engine, which must be closed.
func New(options Options) *Engine {
	e := &Engine{
		Pipeline: &admit.Pipeline{Cluster: options.Cluster, Excluded: options.Excluded, CheckTypes: builtin.CheckTypes},
		wrap:     options.Wrap, stopStock: func() {},
	}
	reach := remote.Options{StockAddress: options.StockAddress, TLS: options.TLS}
	if live, ok := options.Cluster.(*cluster.Live); ok {
		reach.WatchService = live.WatchService
	}
	if options.StockAddress == "" {
		// Still over gRPC, so that they behave just as in a sidecar.
		listener := bufconn.Listen(256 << 10)
		ctx, stop := context.WithCancel(context.Background())
		reach.DialStock, e.stopStock = listener.DialContext, stop
		go func() {
			if err := decider.Serve(ctx, listener, stock.Handlers(), decider.WithLogger(options.Log)); err != nil {
				options.Log.Error("the stock deciders stopped", "error", err)
			}
		}()
	}
	e.Pool = remote.NewPool(reach)
	return e
}

// Connect gives a Caller to each of these deciders that has none, sorts them into
// admit.Order, and lets go of the connections that they do not need.
func (e *Engine) Connect(deciders []*admit.Decider) {
	for _, d := range deciders {
		if d.Caller == nil {
			if d.Caller = e.Pool.Client(&d.Spec); e.wrap != nil {
				d.Caller = e.wrap(d.Caller)
			}
		}
	}
	slices.SortFunc(deciders, admit.Order)
	e.Pool.Keep(deciders)
}

// Close ends all connections.
func (e *Engine) Close() {
	e.Pool.Close()
	e.stopStock()
}
