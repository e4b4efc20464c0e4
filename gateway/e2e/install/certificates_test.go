package install_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

const gatewayHost = "postern." + home + ".svc"

func TestCertificates(t *testing.T) {
	t.Parallel()
	clientCA := newAuthority(t, nextMonth())
	client := clientCA.issue(t, x509.ExtKeyUsageClientAuth, "kube-apiserver")
	c := newCluster(t, showingWebhooks(t, client))
	c.install()
	c.start()
	team := c.newTeam()
	c.apply("guard", onConfigMaps, "handler: refuse", team.endpoint)
	c.eventually(c.enforced("guard"))

	c.step("expired CAs are replaced", expiredSecret)
	c.step("a deleted Secret is refilled", deletedSecret)
	c.step("mounted files are served and renewed", mountedFiles)
	c.step("the API server's client certificate is checked", func(c cluster) { clientCertificates(c, clientCA, client) })
}

// showingWebhooks returns the flag that has the API server show webhooks a certificate.
func showingWebhooks(t *testing.T, client credential) string {
	kubeconfig := writeFile(t, fmt.Sprintf(`{apiVersion: v1, kind: Config, users: [{name: "*", user: {client-certificate: %q, client-key: %q}}]}`,
		writeFile(t, client.certPEM), writeFile(t, client.keyPEM)))
	return "--admission-control-config-file=" + writeFile(t, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ValidatingAdmissionWebhook
    configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: "`+kubeconfig+`"}
`)
}

func (c cluster) store(secret string, files map[string]string) {
	c.t.Helper()
	data := map[string][]byte{}
	for name, content := range files {
		data[name] = []byte(content)
	}
	c.ok(c.admin.CoreV1().Secrets(home).Apply(c.ctx(), coreapply.Secret(secret, home).WithData(data), metav1.ApplyOptions{FieldManager: "test", Force: true}))
}

// expiredSecret is a cluster that was switched off for over a year.
func expiredSecret(c cluster) {
	c.stop(c.replicas...)
	expired := newAuthority(c.t, time.Now().AddDate(0, 0, -1))
	c.store("postern-certs", map[string]string{
		"current-webhook-ca.crt": expired.certPEM, "current-webhook-ca.key": expired.keyPEM,
		"current-decider-ca.crt": expired.certPEM, "current-decider-ca.key": expired.keyPEM,
	})
	before := c.secret(c.t, db, "guard-postern-tls").Data["tls.crt"]

	c.start()
	c.timed("enforced again", c.enforced("guard"))
	assert.NotEqual(c.t, expired.certPEM, string(c.secret(c.t, home, "postern-certs").Data["current-webhook-ca.crt"]))
	assert.NotEqual(c.t, before, c.secret(c.t, db, "guard-postern-tls").Data["tls.crt"])
}

func deletedSecret(c cluster) {
	running, before := c.replicas[0], c.secret(c.t, home, "postern-certs").Data["current-webhook-ca.crt"]
	require.NoError(c.t, c.admin.CoreV1().Secrets(home).Delete(c.ctx(), "postern-certs", metav1.DeleteOptions{}))
	c.eventually(func(t *assert.CollectT) { assert.Contains(t, running.Log(), "create secret generic postern-certs") })
	c.ok(c.write(shop, ""))

	// What the log advises must also leave a Secret that Helm goes on managing.
	c.sh("kubectl -n " + home + " create secret generic postern-certs")
	c.eventually(func(t *assert.CollectT) {
		assert.Contains(t, fmt.Sprintf("%s", c.secret(t, home, "postern-certs").Data), string(before))
	})
	c.upgrade()
	c.start()
	c.stop(running)
	c.eventually(c.enforced("guard"))
}

func mountedFiles(c cluster) {
	renew := func(ca credential) credential {
		leaf := ca.issue(c.t, x509.ExtKeyUsageServerAuth, gatewayHost)
		c.store("own", map[string]string{"tls.crt": leaf.certPEM, "tls.key": leaf.keyPEM, "ca.crt": ca.certPEM})
		return leaf
	}
	serves := func(ca, leaf credential) func(*assert.CollectT) {
		return func(t *assert.CollectT) {
			connection, err := tls.Dial("tcp", c.replicas[0].WebhookAddr, trusting(t, []byte(ca.certPEM), gatewayHost))
			require.NoError(t, err)
			defer connection.Close()
			assert.True(t, leaf.Leaf.Equal(connection.ConnectionState().PeerCertificates[0]))
			assert.Equal(t, ca.certPEM, string(c.validating(t).Webhooks[0].ClientConfig.CABundle))
			c.enforced("guard")(t)
		}
	}
	ca := newAuthority(c.t, nextMonth())
	leaf := renew(ca)
	c.upgrade("--set tls.secretName=own")
	c.stop(c.replicas...)
	c.start()
	c.eventually(serves(ca, leaf))

	c.eventually(serves(ca, renew(ca)))
	ca = newAuthority(c.t, nextMonth())
	c.eventually(serves(ca, renew(ca)))
}

func clientCertificates(c cluster, ca, client credential) {
	c.upgrade("--set-file tls.clientCA=" + writeFile(c.t, ca.certPEM))
	c.stop(c.replicas...)
	r := c.start()
	c.eventually(c.enforced("guard"))

	call := func(shown ...tls.Certificate) error {
		transport := &http.Transport{TLSClientConfig: trusting(c.t, r.CA, gatewayHost, shown...), DisableKeepAlives: true}
		_, err := testbed.Get(c.ctx(), &http.Client{Transport: transport}, r.URL("/validate"))
		return err
	}
	require.ErrorContains(c.t, call(client.Certificate), "POST an AdmissionReview")
	stranger := newAuthority(c.t, nextMonth()).issue(c.t, x509.ExtKeyUsageClientAuth, "kube-apiserver")
	for cause, shown := range map[string][]tls.Certificate{"didn't provide a certificate": nil, "unknown authority": {stranger.Certificate}} {
		err := call(shown...)
		require.Error(c.t, err)
		assert.NotContains(c.t, err.Error(), "POST an AdmissionReview")
		c.eventually(func(t *assert.CollectT) { assert.Contains(t, r.Log(), cause) })
	}
}
