package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	organization = "postern.dev"
	// clockSkew backdates certificates, for peers whose clocks are behind.
	clockSkew = time.Hour
)

// keyPair is a certificate and its key, parsed and as PEM.
type keyPair struct {
	tls.Certificate
	certPEM, keyPEM []byte
}

func parseKeyPair(certPEM, keyPEM []byte) (*keyPair, error) {
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	return &keyPair{parsed, certPEM, keyPEM}, nil
}

// verify checks that a server can use the pair with clients that trust roots.
func (p *keyPair) verify(roots ...*x509.Certificate) error {
	chain, err := x509.ParseCertificates(slices.Concat(p.Certificate.Certificate...))
	if err != nil {
		return err
	}
	return verify(chain, poolOf(roots...), x509.ExtKeyUsageServerAuth, "")
}

// generation is the two authorities that are made and replaced together. They
// are separate so that the API server trusts nothing that a decider is given.
type generation struct {
	webhook, decider *keyPair
}

func newGeneration(now time.Time, lifetime time.Duration) (*generation, error) {
	webhook, err := newAuthority("webhook", now, lifetime)
	if err != nil {
		return nil, err
	}
	decider, err := newAuthority("decider", now, lifetime)
	if err != nil {
		return nil, err
	}
	return &generation{webhook, decider}, nil
}

func (g *generation) expiry() time.Time { return g.webhook.Leaf.NotAfter }

// due reports whether two thirds of the generation's life have passed.
func (g *generation) due(now time.Time) bool {
	lifetime := g.expiry().Sub(g.webhook.Leaf.NotBefore) - clockSkew
	return g.expiry().Sub(now) < lifetime/3
}

func newAuthority(role string, now time.Time, lifetime time.Duration) (*keyPair, error) {
	// A TLS server lists the authorities it trusts by name, so names must differ.
	name := fmt.Sprintf("Postern %s CA %s", role, rand.Text()[:8])
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name, Organization: []string{organization}},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}, nil)
}

// issue makes a certificate with one use that lasts as long as its authority.
func issue(authority *keyPair, usage x509.ExtKeyUsage, hosts ...string) (*keyPair, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{organization}},
		NotBefore:             authority.Leaf.NotBefore,
		NotAfter:              authority.Leaf.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{usage},
		BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, authority)
}

// sign gives template a new key. Without an authority it signs itself.
func sign(template *x509.Certificate, authority *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate a key: %w", err)
	}
	parent, signer := template, any(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate: %w", err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode a key: %w", err)
	}
	return parseKeyPair(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// verify checks a chain, leaf first. An empty host accepts any name.
func verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage, host string) error {
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots:         roots,
		Intermediates: poolOf(chain[1:]...),
		KeyUsages:     []x509.ExtKeyUsage{usage},
		DNSName:       host,
	})
	return err
}

func poolOf(certificates ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

func bundleOf(certificates []*x509.Certificate) []byte {
	var bundle []byte
	for _, certificate := range certificates {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return bundle
}

func sameCertificates(a, b []*x509.Certificate) bool {
	return slices.EqualFunc(a, b, (*x509.Certificate).Equal)
}
