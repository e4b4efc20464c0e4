package serve

import (
	"sync"
	"time"

	"google.golang.org/grpc"
	"k8s.io/client-go/discovery"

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
		reviewer.Discover = recentTypes(g.client.Discovery())
	}
	return (&debug.Service{Deciders: g.paths.Deciders, Pool: g.engine.Pool, Reviewer: reviewer, Hub: &g.taps}).Server()
}

// recentTypes spares the API server a discovery for each custom resource of a scan.
func recentTypes(client discovery.DiscoveryInterface) func() ([]trial.Type, error) {
	const freshFor = 2 * time.Second
	var (
		mu    sync.Mutex
		read  time.Time
		types []trial.Type
		err   error
	)
	return func() ([]trial.Type, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) > freshFor {
			types, err = trial.Discover(client)
			read = time.Now()
		}
		return types, err
	}
}
