package decider

import (
	"context"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// healthService is gRPC's own, except that a watcher cannot hold up draining.
type healthService struct {
	*health.Server
	serving context.Context
}

func newHealth(serving context.Context) healthService {
	server := health.NewServer()
	server.SetServingStatus(posternv1.DeciderService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	return healthService{server, serving}
}

func (h healthService) Watch(req *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(h.serving, cancel)()
	err := h.Server.Watch(req, healthWatch{stream, ctx})
	if h.serving.Err() != nil {
		return errDraining
	}
	return err
}

type healthWatch struct {
	grpc_health_v1.Health_WatchServer
	ctx context.Context
}

func (w healthWatch) Context() context.Context { return w.ctx }
