package install_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// credential is a certificate from someone other than the gateway.
type credential struct {
	tls.Certificate
	certPEM, keyPEM string
}

func newAuthority(t *testing.T, expiry time.Time) credential {
	return sign(t, &x509.Certificate{NotAfter: expiry, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
}

func (ca credential) issue(t *testing.T, usage x509.ExtKeyUsage, host string) credential {
	return sign(t, &x509.Certificate{NotAfter: ca.Leaf.NotAfter, ExtKeyUsage: []x509.ExtKeyUsage{usage}, DNSNames: []string{host}}, &ca)
}

func sign(t *testing.T, template *x509.Certificate, ca *credential) credential {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	if ca == nil {
		ca = &credential{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	template.Subject, template.NotBefore = pkix.Name{CommonName: rand.Text()}, template.NotAfter.AddDate(-1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	require.NoError(t, err)
	certPEM, err := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	require.NoError(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)
	return credential{pair, string(certPEM), string(keyPEM)}
}

func nextMonth() time.Time { return time.Now().AddDate(0, 1, 0) }

// trusting returns a client's configuration, which shows a certificate if it is given one.
func trusting(t require.TestingT, caPEM []byte, host string, shown ...tls.Certificate) *tls.Config {
	roots, err := certutil.NewPoolFromBytes(caPEM)
	require.NoError(t, err)
	config := &tls.Config{RootCAs: roots, ServerName: host}
	if len(shown) > 0 { // even one that the server did not ask for
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown[0], nil }
	}
	return config
}
