package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Credential is a certificate from someone other than the gateway.
type Credential struct {
	tls.Certificate
	CertPEM, KeyPEM string
}

// NewAuthority returns a CA that ends some days from now.
func NewAuthority(t require.TestingT, days int) Credential {
	return Credential{}.sign(t, &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, days), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
}

// Issue signs a certificate for a host.
func (ca Credential) Issue(t require.TestingT, usage x509.ExtKeyUsage, host string) Credential {
	return ca.sign(t, &x509.Certificate{NotAfter: ca.Leaf.NotAfter, ExtKeyUsage: []x509.ExtKeyUsage{usage}, DNSNames: []string{host}})
}

func (ca Credential) sign(t require.TestingT, template *x509.Certificate) Credential {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	if ca.Leaf == nil {
		ca.Leaf, ca.PrivateKey = template, key
	}
	template.Subject, template.NotBefore = pkix.Name{CommonName: rand.Text()}, template.NotAfter.AddDate(-2, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	require.NoError(t, err)
	certPEM, err := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	require.NoError(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)
	return Credential{pair, string(certPEM), string(keyPEM)}
}

// Trusting returns a client's configuration, which shows a certificate if it is given one.
func Trusting(t require.TestingT, caPEM []byte, host string, shown ...tls.Certificate) *tls.Config {
	roots, err := certutil.NewPoolFromBytes(caPEM)
	require.NoError(t, err)
	config := &tls.Config{RootCAs: roots, ServerName: host}
	if len(shown) > 0 { // even one that the server did not ask for
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown[0], nil }
	}
	return config
}

// Dial makes a new connection to a decider, which is plaintext if config is nil.
func (e *Env) Dial(address string, config *tls.Config) *grpc.ClientConn {
	e.Helper()
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(e, err)
	e.Cleanup(func() { _ = conn.Close() })
	return conn
}
