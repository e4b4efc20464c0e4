package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/certs"
	"github.com/postern-dev/postern/gateway/internal/cluster"
	"github.com/postern-dev/postern/gateway/internal/engine"
	"github.com/postern-dev/postern/gateway/internal/register"
	"github.com/postern-dev/postern/gateway/internal/roster"
	"github.com/postern-dev/postern/gateway/internal/status"
	"github.com/postern-dev/postern/gateway/internal/tap"
	"github.com/postern-dev/postern/gateway/internal/telemetry"
	"github.com/postern-dev/postern/gateway/internal/watch"
)

// gateway is all the parts, connected.
type gateway struct {
	settings     *Settings
	log          *slog.Logger
	telemetry    *telemetry.Telemetry
	certificates *certs.Store
	engine       *engine.Engine
	paths        *register.Paths
	taps         tap.Hub

	// These are nil without a cluster; the registrar also under --register=false.
	live      *cluster.Live
	client    kubernetes.Interface
	registrar *register.Registrar
	// duties are what only one replica at a time may do.
	duties []func(context.Context)
}

// assemble returns a gateway that knows all of its Deciders, and follows changes
// until the context ends.
func assemble(ctx context.Context, s *Settings, log *slog.Logger) (g *gateway, err error) {
	g = &gateway{settings: s, log: log, paths: register.NewPaths()}
	if g.telemetry, err = telemetry.New(ctx, log, s.Version); err != nil {
		return nil, err
	}
	objects, err := g.openCluster(ctx)
	if err != nil {
		return nil, err
	}
	certificates := certs.Options{
		Hosts: s.hosts(), Secret: certs.Secret{Client: g.client, Namespace: s.Namespace, Name: s.CertSecret},
		Files: s.CertFiles, ClientCAFile: s.ClientCAFile, Overlap: s.CertOverlap, Log: log,
	}
	if err := patiently(func() (err error) { g.certificates, err = certs.Open(ctx, certificates); return err }); err != nil {
		return nil, err
	}
	g.telemetry.WatchCertificates(g.certificates.Expiry)

	g.engine = engine.New(engine.Options{
		Cluster: objects, Excluded: s.excluded(), StockAddress: s.StockEndpoint,
		TLS: g.certificates.ClientTLS, Wrap: g.telemetry.TraceCalls, Log: log,
	})
	pipeline := g.engine.Pipeline
	pipeline.Cluster, pipeline.Observe, pipeline.Backlog = g.telemetry.MeasureLookups(objects), g.observe, admit.NewBacklog()

	if err := g.followDeciders(ctx); err != nil {
		g.engine.Close()
		return nil, err
	}
	return g, nil
}

func (g *gateway) openCluster(ctx context.Context) (admit.Cluster, error) {
	if path := g.settings.Objects; path != "" {
		files, err := cluster.LoadFiles(path)
		if err != nil {
			return nil, fmt.Errorf("--objects: %w", err)
		}
		return files, nil
	}
	config, err := g.settings.restConfig()
	if err != nil {
		return nil, err
	}
	if g.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	g.live, err = cluster.NewLive(ctx, config)
	return g.live, err
}

func (g *gateway) followDeciders(ctx context.Context) error {
	s := g.settings
	issuer := &status.Issuer{Certificates: g.certificates, Client: g.client, Deciders: g.paths.Deciders, Changed: watch.NewSignal(), Log: g.log}
	reporter := &status.Reporter{Typed: g.client, Pool: g.engine.Pool, Issuer: issuer, Log: g.log}
	if g.live != nil {
		g.duties = append(g.duties, issuer.Run)
	}
	if g.live != nil && s.Register {
		target := register.Gateway{Name: s.Name, Namespace: s.Namespace, Port: s.ServicePort, URL: s.URL, Excluded: s.excluded()}
		g.registrar = register.NewRegistrar(g.live.Dynamic, target, g.paths, g.certificates, g.log)
		g.duties, reporter.Registration = append(g.duties, g.registrar.Lead), g.registrar.State
		g.telemetry.WatchRegistration(func() bool { return g.registrar.State().Current }, func() bool { return g.registrar.State().Paused })
	}

	apply := func(deciders []*admit.Decider, refused int) {
		g.engine.Connect(deciders)
		g.paths.Set(deciders)
		g.telemetry.DecidersChanged(deciders, refused)
		issuer.Changed.Raise()
	}
	if s.Deciders != "" {
		return roster.FollowFiles(ctx, s.Deciders, apply, g.log)
	}
	reporter.Dynamic, g.duties = g.live.Dynamic, append(g.duties, reporter.Run)
	return patiently(func() (err error) {
		reporter.Deciders, err = roster.FollowCluster(ctx, g.live.Dynamic, apply, g.log)
		return err
	})
}

// patiently sits out a few seconds of an API server's trouble, which would otherwise
// cost the Pod a restart and its back-off.
func patiently(step func() error) error {
	return retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}, func(err error) bool {
		status, answered := errors.AsType[*apierrors.StatusError](err)
		return answered && status.ErrStatus.Code >= http.StatusInternalServerError || utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err)
	}, step)
}
