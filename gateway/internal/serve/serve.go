// Package serve runs the gateway: it connects the parts, listens, says when it is
// ready, and stops without failing a request.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-dev/postern/gateway/internal/certs"
	"github.com/postern-dev/postern/gateway/internal/webhook"
)

const (
	// shutdownTimeout outlasts the longest review.
	shutdownTimeout = 30 * time.Second
	// flushTimeout is what audits and traces get once the last review is answered.
	flushTimeout = 2 * time.Second
	// registrationLag covers the time from storing a registration to the API
	// server's acting on it, which nothing reports.
	registrationLag = 250 * time.Millisecond
)

// Run serves until stop ends, and then drains.
func Run(stop context.Context, settings *Settings, log *slog.Logger) error {
	if err := settings.validate(); err != nil {
		return err
	}
	// A draining gateway still needs to hear of changes.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	started := context.AfterFunc(stop, cancel)
	g, err := assemble(ctx, settings, log)
	if !started() {
		return nil
	} else if err != nil {
		return err
	}
	defer g.engine.Close()

	var ready atomic.Bool
	reviews := webhook.NewServer(webhook.NewHandler(g.engine.Pipeline, g.paths, g.telemetry), g.certificates.ServerTLS(), log)
	probes := &http.Server{Handler: g.probes(&ready), ReadHeaderTimeout: 10 * time.Second}
	defer probes.Close()
	debugging := g.debugServer()
	defer debugging.Stop()
	failed, err := listen(log,
		server{"webhook", "listen", settings.Listen, reviews.Serve, true},
		server{"metrics", "metrics-listen", settings.MetricsListen, probes.Serve, true},
		server{"debug", "debug-listen", settings.DebugListen, debugging.Serve, settings.DebugChosen})
	if err != nil {
		return err
	}

	// Only now, with the port open, may the API server be sent here.
	var registered certs.Registered
	if g.registrar != nil {
		registered = g.registrar.Carries
		go g.registrar.Run(ctx)
	}
	go g.certificates.Run(ctx, registered)
	var background sync.WaitGroup
	defer background.Wait()
	serving, resign := context.WithCancel(stop)
	defer resign()
	background.Go(func() { g.lead(serving) })
	background.Go(func() { g.announceReadiness(serving, &ready) })

	select {
	case err := <-failed:
		return err
	case <-stop.Done():
		return g.drain(ctx, reviews)
	}
}

// server is something to listen for, unless its address is empty.
type server struct {
	name, flag, address string
	serve               func(net.Listener) error
	required            bool
}

func listen(log *slog.Logger, servers ...server) (failed <-chan error, err error) {
	failures := make(chan error, len(servers))
	var addresses []any
	for _, s := range servers {
		if s.address == "" {
			continue
		}
		listener, err := net.Listen("tcp", s.address)
		if err != nil && !s.required {
			log.Warn("going on without a listener", "flag", s.flag, "error", err)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("--%s: %w", s.flag, err)
		}
		addresses = append(addresses, s.name, listener.Addr().String())
		go func() { failures <- fmt.Errorf("--%s: %w", s.flag, s.serve(listener)) }()
	}
	log.Info("listening", addresses...)
	return failures, nil
}

func (g *gateway) probes(ready *atomic.Bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", g.telemetry.MetricsHandler())
	mux.HandleFunc("GET /ca.crt", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(g.certificates.CABundle()) })
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "not registered yet, or draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}

// announceReadiness is ready from the first registration until the context ends.
// Nothing later takes it back: with every replica unready, no request is reviewed.
func (g *gateway) announceReadiness(ctx context.Context, ready *atomic.Bool) {
	for since := time.Now(); g.registrar != nil && time.Since(since) < registrationLag; {
		if !g.registrar.State().Servable {
			since = time.Now()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
	ready.Store(true)
	g.log.Info("ready", "version", g.settings.Version)
	<-ctx.Done()
	ready.Store(false)
}

// drain serves on while the cluster learns that this replica is going, and then
// finishes what is in flight.
func (g *gateway) drain(ctx context.Context, reviews *webhook.Server) error {
	g.log.Info("draining")
	reviews.Drain()
	time.Sleep(g.settings.ShutdownDelay)

	finishing, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	err := reviews.Shutdown(finishing)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("reviews were still in flight at shutdown")
	}
	flushing, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	g.engine.Pipeline.Backlog.Drain(flushing)
	g.telemetry.Close(flushing)
	return err
}
