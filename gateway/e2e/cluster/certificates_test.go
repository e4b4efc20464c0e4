//go:build cluster

package cluster_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

const gatewayHost = "postern." + home + ".svc"

func TestCertificates(t *testing.T) {
	e := newEnv(t)
	team := e.installTeam()
	e.enforce("guard", team)

	e.step("expired CAs are replaced", func(e env) { expiredSecret(e, team) })
	e.step("a deleted Secret is made again", deletedSecret)
	e.step("mounted files are taken up, renewed and given up, and no request fails", mountedFiles)
}

func (e env) store(secret string, files map[string]string) {
	e.Helper()
	data := map[string][]byte{}
	for name, content := range files {
		data[name] = []byte(content)
	}
	e.OK(e.Client.CoreV1().Secrets(home).Apply(e.Context(), coreapply.Secret(secret, home).WithData(data), metav1.ApplyOptions{FieldManager: "test", Force: true}))
}

// expiredSecret is a cluster that was switched off for over a year.
func expiredSecret(e env, team team) {
	e.scale(home, "postern", 0)
	expired := harness.NewAuthority(e, -1)
	e.store("postern-certs", map[string]string{
		"current-webhook-ca.crt": expired.CertPEM, "current-webhook-ca.key": expired.KeyPEM,
		"current-decider-ca.crt": expired.CertPEM, "current-decider-ca.key": expired.KeyPEM,
	})
	before := e.Secret(e, team.namespace, "guard-postern-tls").Data["tls.crt"]

	e.scale(home, "postern", 2)
	e.Timed("enforced again", func(t *assert.CollectT) {
		e.refreshMounts(team.namespace)
		e.Enforced("guard")(t)
	})
	assert.NotEqual(e, expired.CertPEM, string(e.Secret(e, home, "postern-certs").Data["current-webhook-ca.crt"]))
	assert.NotEqual(e, before, e.Secret(e, team.namespace, "guard-postern-tls").Data["tls.crt"])
}

func deletedSecret(e env) {
	before := e.Secret(e, home, "postern-certs").Data["current-webhook-ca.crt"]
	e.Kubectl("-n", home, "delete", "secret", "postern-certs")
	e.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, fmt.Sprintf("%s", e.Secret(t, home, "postern-certs").Data), string(before))
	})
	e.upgrade("--set settings.log-level=debug") // Helm goes on managing it
	e.Eventually(e.Enforced("guard"))
}

func mountedFiles(e env) {
	renew := func(ca harness.Credential) harness.Credential {
		leaf := ca.Issue(e, x509.ExtKeyUsageServerAuth, gatewayHost)
		e.store("own", map[string]string{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM, "ca.crt": ca.CertPEM})
		return leaf
	}
	serves := func(ca, leaf harness.Credential) func(*assert.CollectT) {
		return func(t *assert.CollectT) {
			e.refreshMounts(home)
			require.Equal(t, ca.CertPEM, string(e.Validating(t, "postern").Webhooks[0].ClientConfig.CABundle))
			connection, err := tls.Dial("tcp", e.forward(home, e.podsIn(home)[0], 8443), harness.Trusting(t, []byte(ca.CertPEM), gatewayHost))
			require.NoError(t, err)
			defer connection.Close()
			assert.True(t, leaf.Leaf.Equal(connection.ConnectionState().PeerCertificates[0]))
			e.Enforced("guard")(t)
		}
	}
	ca := harness.NewAuthority(e, 30)
	leaf := renew(ca)
	e.keepWriting()
	e.upgrade("--force-conflicts --set tls.secretName=own")
	e.Eventually(serves(ca, leaf))

	e.Eventually(serves(ca, renew(ca)))
	ca = harness.NewAuthority(e, 30)
	e.Eventually(serves(ca, renew(ca)))
	e.upgrade("--force-conflicts")
	e.Eventually(e.Enforced("guard"))
}
