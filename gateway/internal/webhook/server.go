package webhook

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// maxConnectionAge makes the API server connect anew now and then, which spreads
// its calls over replicas and shows it a renewed certificate.
const maxConnectionAge = 5 * time.Minute

// Server serves a Handler over TLS.
type Server struct {
	http     *http.Server
	draining atomic.Bool
}

type connectedAt struct{}

// NewServer returns a Server that speaks HTTP/1.1 only: over HTTP/2 the API server
// would send everything to one replica.
func NewServer(handler http.Handler, config *tls.Config, log *slog.Logger) *Server {
	s := new(Server)
	s.http = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.draining.Load() || time.Since(r.Context().Value(connectedAt{}).(time.Time)) > maxConnectionAge {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, connectedAt{}, time.Now())
		},
		TLSConfig:         config,
		Protocols:         new(http.Protocols),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      35 * time.Second,
		// Longer than the API server's 90 seconds. If this side closed first, a review
		// sent at that moment would fail.
		IdleTimeout: 2 * time.Minute,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.http.Protocols.SetHTTP1(true)
	return s
}

// Serve returns http.ErrServerClosed once Shutdown is called.
func (s *Server) Serve(listener net.Listener) error { return s.http.ServeTLS(listener, "", "") }

// Drain goes on serving, but ends each connection with its next answer. That is the
// only way to close one without racing the API server's next request.
func (s *Server) Drain() { s.draining.Store(true) }

// Shutdown stops listening and waits for the reviews in flight.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.Shutdown(ctx) }
