package decider_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/postern-dev/postern/decider"
)

const serviceName = "guard.shop.svc"

type authority struct{ tls.Certificate }

func sign(t *testing.T, template *x509.Certificate, issuer *authority) tls.Certificate {
	t.Helper()
	public, key, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	if issuer == nil {
		issuer = &authority{tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func newAuthority(t *testing.T) *authority {
	t.Helper()
	return &authority{sign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)}
}

func (a *authority) issue(t *testing.T, name string, usage ...x509.ExtKeyUsage) tls.Certificate {
	t.Helper()
	return sign(t, &x509.Certificate{DNSNames: []string{name}, ExtKeyUsage: usage}, a)
}

func (a *authority) fill(t *testing.T, dir string) {
	t.Helper()
	server := a.issue(t, serviceName, x509.ExtKeyUsageServerAuth)
	key, err := x509.MarshalPKCS8PrivateKey(server.PrivateKey)
	require.NoError(t, err)
	for name, block := range map[string]*pem.Block{
		"tls.crt": {Type: "CERTIFICATE", Bytes: server.Leaf.Raw},
		"tls.key": {Type: "PRIVATE KEY", Bytes: key},
		"ca.crt":  {Type: "CERTIFICATE", Bytes: a.Leaf.Raw},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
}

// client trusts the authority and presents the certificates.
func (a *authority) client(certificates ...tls.Certificate) grpc.DialOption {
	roots := x509.NewCertPool()
	roots.AddCert(a.Leaf)
	return grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: serviceName, Certificates: certificates}))
}

func (a *authority) gateway(t *testing.T) grpc.DialOption {
	t.Helper()
	return a.client(a.issue(t, decider.GatewayName, x509.ExtKeyUsageClientAuth))
}

func TestOnlyTheGatewayMayCall(t *testing.T) {
	ca, dir := newAuthority(t), t.TempDir()
	ca.fill(t, dir)
	address := serve(t, allowAll, decider.WithTLSDir(dir)).address

	require.NoError(t, call(t, address, ca.gateway(t)))
	assert.Error(t, call(t, address), "plaintext")
	for name, caller := range map[string]grpc.DialOption{
		"no certificate":    ca.client(),
		"another decider":   ca.client(ca.issue(t, "other.shop.svc", x509.ExtKeyUsageClientAuth)),
		"a wildcard":        ca.client(ca.issue(t, "*.postern.dev", x509.ExtKeyUsageClientAuth)),
		"a server's usage":  ca.client(ca.issue(t, decider.GatewayName, x509.ExtKeyUsageServerAuth)),
		"no usage":          ca.client(ca.issue(t, decider.GatewayName)),
		"another authority": ca.client(newAuthority(t).issue(t, decider.GatewayName, x509.ExtKeyUsageClientAuth)),
	} {
		assert.Error(t, call(t, address, caller), name)
	}
}

func TestCertificatesComeLateAndRotate(t *testing.T) {
	first, second, dir := newAuthority(t), newAuthority(t), t.TempDir()
	address := serve(t, allowAll, decider.WithTLSDir(dir)).address
	require.Error(t, call(t, address, first.gateway(t)))
	require.Error(t, call(t, address), "an empty folder must not mean plaintext")

	first.fill(t, dir)
	require.NoError(t, call(t, address, first.gateway(t)))

	second.fill(t, dir)
	require.NoError(t, call(t, address, second.gateway(t)))
	require.Error(t, call(t, address, second.client(first.issue(t, decider.GatewayName, x509.ExtKeyUsageClientAuth))))

	for _, name := range []string{"ca.crt", "tls.key"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("cut off"), 0o600))
		require.NoError(t, call(t, address, second.gateway(t)), "the last good set stays")
	}
	require.NoError(t, os.Remove(filepath.Join(dir, "tls.crt")))
	require.NoError(t, call(t, address, second.gateway(t)), "the last good set stays")
}
