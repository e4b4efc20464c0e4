package serve

import (
	"google.golang.org/grpc"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/debug"
	"github.com/postern-dev/postern/gateway/internal/trial"
)

func (g *gateway) observe(request *admit.Request, result *admit.Result) {
	g.telemetry.Decided(request, result)
	g.taps.Observe(request, result)
}

func (g *gateway) debugServer() *grpc.Server {
	reviewer := trial.NewLocal(g.engine.Pipeline, g.paths.Deciders)
	if g.client != nil {
		reviewer.Discover = func() ([]trial.Type, error) { return trial.Discover(g.client.Discovery()) }
	}
	return (&debug.Service{Deciders: g.paths.Deciders, Pool: g.engine.Pool, Reviewer: reviewer, Hub: &g.taps}).Server()
}
