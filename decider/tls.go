package decider

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc/credentials"
)

// GatewayName is the DNS name in the gateway's client certificate. The same
// authority signs every decider's certificate, so only this name tells the
// gateway from them.
const GatewayName = "gateway.postern.dev"

func mutualTLS(dir string, log *slog.Logger) (credentials.TransportCredentials, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fmt.Errorf("--tls-dir: %w", err)
	}
	certificates := &certificateDir{dir: dir, log: log}
	certificates.current()
	return credentials.NewTLS(&tls.Config{
		MinVersion: tls.VersionTLS13,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			if config := certificates.current(); config != nil {
				return config, nil
			}
			return nil, errors.New("no certificate yet")
		},
	}), nil
}

// certificateDir is a mounted Secret. It is read at each handshake, which is
// rare and never stale, and parsed when it has changed.
type certificateDir struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	loaded  tlsFiles
	config  *tls.Config
	problem string // the last one logged
}

type tlsFiles struct{ certificate, key, ca string }

// current returns the last good configuration, or nil before the first.
func (d *certificateDir) current() *tls.Config {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.reload(); err == nil {
		d.problem = ""
	} else if d.problem != err.Error() {
		d.problem = err.Error()
		d.log.Warn("certificates not loaded", "dir", d.dir, "error", d.problem, "serving_previous", d.config != nil)
	}
	return d.config
}

func (d *certificateDir) reload() error {
	var unreadable error
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(d.dir, name))
		unreadable = errors.Join(unreadable, err)
		return string(data)
	}
	files := tlsFiles{read("tls.crt"), read("tls.key"), read("ca.crt")}
	if unreadable != nil || d.config != nil && files == d.loaded {
		return unreadable
	}
	pair, err := tls.X509KeyPair([]byte(files.certificate), []byte(files.key))
	if err != nil {
		return fmt.Errorf("tls.crt and tls.key: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(files.ca)) {
		return errors.New("ca.crt holds no PEM certificate")
	}
	d.loaded, d.config = files, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{pair},
		ClientCAs:              authorities,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		VerifyConnection:       requireGateway,
		SessionTicketsDisabled: true,
	}
	d.log.Info("certificates loaded", "dir", d.dir)
	return nil
}

// requireGateway runs after the chain is verified. A wildcard name, or a
// certificate that states no usage, is not enough.
func requireGateway(state tls.ConnectionState) error {
	client := state.PeerCertificates[0]
	if !slices.Contains(client.DNSNames, GatewayName) || !slices.Contains(client.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		return errors.New("the caller has no client certificate for " + GatewayName)
	}
	return nil
}
