package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/internal/certs"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// issueForDecider has a new gateway authority fill a Secret. It returns the
// files, and how that gateway would call their server.
func (e *env) issueForDecider() (map[string][]byte, *tls.Config) {
	ctx, target := e.t.Context(), certs.DeciderSecret{Namespace: e.name, Service: "guard", Name: uniqueName()}
	secrets := e.client.CoreV1().Secrets(e.name)
	_, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: target.Name}}, metav1.CreateOptions{})
	require.NoError(e.t, err)
	store, err := certs.Open(ctx, certs.Options{Hosts: []string{"127.0.0.1"}})
	require.NoError(e.t, err)
	require.NoError(e.t, store.FillSecret(ctx, e.client, target))
	secret, err := secrets.Get(ctx, target.Name, metav1.GetOptions{})
	require.NoError(e.t, err)
	client, err := store.ClientTLS(target.Host(), nil)
	require.NoError(e.t, err)
	return secret.Data, client
}

func TestEachSDKServesMutualTLSToTheGatewayAlone(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		e, dir := newEnv(t), t.TempDir()
		server := startExample(t, language, "conformance", "--tls-dir", dir, "--debug-listen", "127.0.0.1:0")
		mount := func(files map[string][]byte) {
			for name, content := range files {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
			}
		}
		// call returns the outcome of each kind of call, on a new connection.
		call := func(address string, config *tls.Config) []error {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			conn := dialDecider(t, address, config)
			service := posternv1.NewDeciderServiceClient(conn)
			_, errDecide := service.Decide(ctx, &request{Handler: "answer"})
			_, errCheck := service.Check(ctx, &posternv1.CheckRequest{Handler: "answer"})
			_, errHealth := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
			stream, errStream := service.DecideStream(ctx)
			if errStream == nil {
				_ = stream.Send(&request{Handler: "answer"}) // if it fails, Recv tells why
				_, errStream = stream.Recv()
			}
			return []error{errDecide, errCheck, errHealth, errStream}
		}
		accepts := func(config *tls.Config) {
			t.Helper()
			e.eventually(func(t *assert.CollectT) { assert.NoError(t, errors.Join(call(server.Addr, config)...)) })
		}
		refuses := func(who string, config *tls.Config) {
			t.Helper()
			assert.NotContains(t, call(server.Addr, config), nil, who)
		}

		first, firstGateway := e.issueForDecider()
		require.NoError(t, testbed.Listening(server.Addr)(t.Context()), "the kubelet's probe")
		require.NoError(t, errors.Join(call(server.DebugAddr, nil)...))
		refuses("anyone, while the folder is empty", firstGateway)
		mount(first)
		accepts(firstGateway)

		second, secondGateway := e.issueForDecider()
		for _, broken := range []map[string][]byte{{"tls.key": second["tls.key"]}, {"tls.key": first["tls.key"], "ca.crt": nil}} {
			mount(broken)
			accepts(firstGateway)
		}

		authority := signForTest(t, &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
		roots, err := certutil.NewPoolFromBytes(second["ca.crt"])
		require.NoError(t, err)
		caller := func(name string, usage x509.ExtKeyUsage, signer *tls.Certificate) *tls.Config {
			own := signForTest(t, &x509.Certificate{DNSNames: []string{name}, ExtKeyUsage: []x509.ExtKeyUsage{usage}}, signer)
			return &tls.Config{RootCAs: roots, ServerName: "guard." + e.name + ".svc",
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }}
		}
		second["ca.crt"] = append(second["ca.crt"], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw})...)
		mount(second)
		accepts(secondGateway)
		accepts(caller(decider.GatewayName, x509.ExtKeyUsageClientAuth, authority))
		refuses("the gateway before the rotation", firstGateway)
		refuses("plaintext", nil)
		refuses("no certificate", &tls.Config{RootCAs: roots, ServerName: "guard." + e.name + ".svc"})
		refuses("another name", caller("other.postern.dev", x509.ExtKeyUsageClientAuth, authority))
		refuses("a wildcard", caller("*.postern.dev", x509.ExtKeyUsageClientAuth, authority))
		refuses("a server's certificate", caller(decider.GatewayName, x509.ExtKeyUsageServerAuth, authority))
		refuses("an unknown signer", caller(decider.GatewayName, x509.ExtKeyUsageClientAuth, nil))
		assert.NoError(t, server.Stop())
	})
}

// signForTest gives a template a key. Without a signer it signs itself.
func signForTest(t *testing.T, template *x509.Certificate, signer *tls.Certificate) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template.Subject = pkix.Name{CommonName: uniqueName()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
