package install_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestTheAPIServersClientCertificateIsChecked(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t, 30)
	client := ca.Issue(t, x509.ExtKeyUsageClientAuth, "kube-apiserver")
	c := newCluster(t, showingWebhooks(t, client))
	c.install("--set-file tls.clientCA=" + c.File(ca.CertPEM))
	r := c.start()
	_, spec := c.serveLocally()
	c.Apply("guard", spec)
	c.Eventually(c.Enforced("guard"))

	call := func(shown ...tls.Certificate) error {
		transport := &http.Transport{TLSClientConfig: harness.Trusting(t, r.CA, "postern."+home+".svc", shown...), DisableKeepAlives: true}
		_, err := testbed.Get(t.Context(), &http.Client{Transport: transport}, r.URL("/validate"))
		return err
	}
	require.ErrorContains(t, call(client.Certificate), "POST an AdmissionReview")
	stranger := harness.NewAuthority(t, 30).Issue(t, x509.ExtKeyUsageClientAuth, "kube-apiserver")
	for cause, shown := range map[string][]tls.Certificate{"didn't provide a certificate": nil, "unknown authority": {stranger.Certificate}} {
		err := call(shown...)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "POST an AdmissionReview")
		c.AwaitOutput(r.Process, cause)
	}
}

// showingWebhooks returns the flag that has the API server show webhooks a certificate.
func showingWebhooks(t *testing.T, client harness.Credential) string {
	kubeconfig := writeFile(t, fmt.Sprintf(`{apiVersion: v1, kind: Config, users: [{name: "*", user: {client-certificate: %q, client-key: %q}}]}`,
		writeFile(t, client.CertPEM), writeFile(t, client.KeyPEM)))
	return "--admission-control-config-file=" + writeFile(t, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ValidatingAdmissionWebhook
    configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: "`+kubeconfig+`"}
`)
}
