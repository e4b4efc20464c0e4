package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/postern-dev/postern/decider"
)

const (
	gatewayHost = "postern.postern-system.svc"
	guardHost   = "guard.db.svc"
	patience    = time.Minute
	poll        = 10 * time.Millisecond
)

func open(t *testing.T, options Options) *Store {
	t.Helper()
	if options.Hosts == nil {
		options.Hosts = []string{gatewayHost}
	}
	options.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	store, err := Open(t.Context(), options)
	require.NoError(t, err)
	return store
}

func run(t *testing.T, store *Store, registered Registered) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		store.Run(t.Context(), registered)
	}()
	t.Cleanup(func() { <-done })
}

func always(context.Context, []byte) bool { return true }

// handshake connects the two over loopback and returns what either side objects to.
func handshake(client, server *tls.Config) error {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		return err
	}
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
		served <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	return errors.Join(tls.Client(conn, client).Handshake(), <-served)
}

func trusting(bundle []byte, host string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return &tls.Config{RootCAs: roots, ServerName: host}
}

// mounted is a decider with the files of secret, and Go's ordinary checks.
func mounted(t *testing.T, secret *corev1.Secret) *tls.Config {
	t.Helper()
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	require.NoError(t, err)
	return &tls.Config{
		Certificates: []tls.Certificate{pair},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    trusting(secret.Data["ca.crt"], "").RootCAs,
		VerifyConnection: func(state tls.ConnectionState) error {
			return state.PeerCertificates[0].VerifyHostname(decider.GatewayName)
		},
	}
}

func deciderOf(t *testing.T, store *Store, host string) *tls.Config {
	t.Helper()
	var secret corev1.Secret
	_, err := store.issued.Load().fill(&secret, host)
	require.NoError(t, err)
	return mounted(t, &secret)
}

func calling(t *testing.T, store *Store, host string, bundle []byte) *tls.Config {
	t.Helper()
	config, err := store.ClientTLS(host, bundle)
	require.NoError(t, err)
	return config
}

func TestServesItsHostsOnly(t *testing.T) {
	store := open(t, Options{Hosts: []string{"localhost", "127.0.0.1", "::1"}})
	for _, host := range []string{"localhost", "127.0.0.1", "::1"} {
		assert.NoError(t, handshake(trusting(store.CABundle(), host), store.ServerTLS()), host)
	}
	assert.ErrorContains(t, handshake(trusting(store.CABundle(), "other"), store.ServerTLS()), "not other")

	serving, ca := store.Expiry()
	assert.WithinDuration(t, time.Now().Add(memoryLifetime), serving, time.Hour)
	assert.Equal(t, serving, ca)
}

func TestEachCertificateHasOneRole(t *testing.T) {
	store := open(t, Options{})
	guard := deciderOf(t, store, guardHost)
	require.NoError(t, handshake(calling(t, store, guardHost, nil), guard))

	t.Run("a decider is not another decider", func(t *testing.T) {
		assert.ErrorContains(t, handshake(calling(t, store, "other.db.svc", nil), guard), "not other.db.svc")
	})
	t.Run("a decider is not the gateway's client", func(t *testing.T) {
		client := calling(t, store, guardHost, nil)
		client.GetClientCertificate, client.Certificates = nil, deciderOf(t, store, decider.GatewayName).Certificates
		assert.ErrorContains(t, handshake(client, guard), "incompatible key usage")
	})
	t.Run("a decider is not the webhook, even under its name", func(t *testing.T) {
		assert.ErrorContains(t, handshake(trusting(store.CABundle(), gatewayHost), deciderOf(t, store, gatewayHost)), "unknown authority")
	})
	t.Run("the gateway's client is not a server", func(t *testing.T) {
		server := &tls.Config{Certificates: []tls.Certificate{*store.issued.Load().clients[0]}}
		assert.ErrorContains(t, handshake(calling(t, store, decider.GatewayName, nil), server), "incompatible key usage")
	})
	t.Run("another gateway's decider is a stranger", func(t *testing.T) {
		assert.ErrorContains(t, handshake(calling(t, open(t, Options{}), guardHost, nil), guard), "unknown authority")
	})
}

func TestADecidersOwnBundleReplacesTheGateways(t *testing.T) {
	store, team := open(t, Options{}), open(t, Options{Hosts: []string{guardHost}})
	client := calling(t, store, guardHost, team.CABundle())
	assert.NoError(t, handshake(client, team.ServerTLS()))
	assert.ErrorContains(t, handshake(client, deciderOf(t, store, guardHost)), "unknown authority")

	_, err := store.ClientTLS(guardHost, []byte("not PEM"))
	assert.ErrorContains(t, err, "caBundle")
	_, err = store.ClientTLS("", nil)
	assert.ErrorContains(t, err, "host name")
}
