package trial

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/cluster"
	"github.com/postern-dev/postern/gateway/internal/engine"
	"github.com/postern-dev/postern/gateway/internal/manifest"
	"github.com/postern-dev/postern/gateway/internal/remote"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Offline is how a command runs deciders without a gateway.
type Offline struct {
	// Cluster may be nil, for none.
	Cluster  admit.Cluster
	Excluded []string
	// Endpoints are addresses by Decider, which replace the manifests' own.
	Endpoints map[string]string
}

// ParseEndpoints reads NAME=ADDR pairs. A bare ADDR is filed under "".
func ParseEndpoints(pairs []string) (map[string]string, error) {
	endpoints := map[string]string{}
	for _, pair := range pairs {
		name, address, named := strings.Cut(pair, "=")
		if !named {
			name, address = "", pair
		}
		if err := manifest.CheckAddress(address); err != nil {
			return nil, fmt.Errorf("%q %w", address, err)
		}
		endpoints[name] = address
	}
	return endpoints, nil
}

// Engine returns an engine, which must be closed.
func (o Offline) Engine() *engine.Engine {
	if o.Cluster == nil {
		o.Cluster, _ = cluster.NewFiles(nil) // only a manifest can be at fault
	}
	return engine.New(engine.Options{Cluster: o.Cluster, Excluded: o.Excluded, TLS: serverOnlyTLS, Log: slog.New(slog.DiscardHandler)})
}

// Connect gives a decider its Caller.
func (o Offline) Connect(e *engine.Engine, d *admit.Decider) {
	if address := o.Endpoints[d.Name]; address != "" {
		d.Spec.Endpoint = &v1alpha1.Endpoint{Address: address}
	}
	d.Caller = e.Pool.Client(&d.Spec)
	if d.Spec.Endpoint != nil && o.Endpoints[d.Name] == "" {
		d.Caller = advising{d.Caller}
	}
}

// Reviewer connects deciders. Call stop when done with it.
func (o Offline) Reviewer(deciders []*admit.Decider) (reviewer *Local, stop func()) {
	e := o.Engine()
	for _, d := range deciders {
		o.Connect(e, d)
	}
	e.Connect(deciders)
	return NewLocal(e.Pipeline, func() []*admit.Decider { return deciders }), e.Close
}

// serverOnlyTLS serves a decider with a certificate of its own that demands none.
func serverOnlyTLS(serverName string, caBundle []byte) (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(caBundle) {
		return nil, errors.New("only the gateway has the certificate for " + serverName)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName, RootCAs: roots}, nil
}

// advising says what to do about an endpoint that is meant for the gateway.
type advising struct{ admit.Caller }

func (a advising) Decide(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	response, err := a.Caller.Decide(ctx, request)
	if errors.Is(err, remote.ErrUnreachable) || errors.Is(err, admit.ErrNoEndpoints) {
		// Not wrapped: the gateway's leniency towards a Service without endpoints is no help here.
		err = fmt.Errorf("%s; run it here and give --endpoint %s=127.0.0.1:PORT", admit.WithDetail(err), request.GetDecider())
	}
	return response, err
}
