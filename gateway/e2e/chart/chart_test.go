// Package chart_test installs the charts on a real API server. No gateway runs.
package chart_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/postern-dev/postern/gateway/internal/certs"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

const (
	account = "system:serviceaccount:postern-system:postern"
	upgrade = "helm upgrade --install postern charts/postern -n postern-system "
)

type cluster struct {
	*controlplane.ControlPlane
	admin, gateway kubernetes.Interface
	home, deploy   string
}

func TestCharts(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	root, err := testbed.Root()
	require.NoError(t, err)
	asGateway := rest.CopyConfig(plane.Config)
	asGateway.Impersonate.UserName = account
	c := cluster{plane, kubernetes.NewForConfigOrDie(plane.Config), kubernetes.NewForConfigOrDie(asGateway), t.TempDir(), filepath.Join(root, "deploy")}
	for _, name := range []string{"postern-system", "db"} {
		c.must(t, "kubectl create namespace "+name)
		c.must(t, "kubectl label namespace "+name+" pod-security.kubernetes.io/enforce=restricted")
	}
	c.must(t, "kubectl -n db create serviceaccount default")
	c.must(t, upgrade)
	c.must(t, "kubectl wait --for condition=Established crd/deciders.postern.dev")

	t.Run("the CRD validates", c.crdValidates)
	t.Run("the CRD keeps and shows what it is given", c.crdKeeps)
	t.Run("a team's chart", c.teamChart)
	t.Run("rights", c.rights)
	t.Run("lookups have their own priority level", c.flowControl)
	t.Run("upgrades keep what the gateway wrote", c.upgrades)
	t.Run("uninstalling with the gateway dead", c.uninstall)
}

func (c cluster) run(t *testing.T, stdin, line string) (string, error) {
	words := strings.Fields(line)
	if words[0] == "kubectl" {
		words[0] = c.Kubectl
	}
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir, command.Stdin = c.deploy, strings.NewReader(stdin)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "HOME="+c.home)
	out, err := command.CombinedOutput()
	return string(out), err
}

func (c cluster) must(t *testing.T, line string) string {
	t.Helper()
	out, err := c.run(t, "", line)
	require.NoError(t, err, out)
	return out
}

// admit creates a Deployment's Pod as a dry run: Pod security is enforced on Pods only.
func (c cluster) admit(t *testing.T, namespace, name string) (*corev1.Pod, error) {
	deployment, err := c.admin.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Name = name
	return c.admin.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (c cluster) openCertificates(t *testing.T) *certs.Store {
	store, err := certs.Open(t.Context(), certs.Options{
		Hosts:  []string{"postern.postern-system.svc"},
		Secret: certs.Secret{Client: c.gateway, Namespace: "postern-system", Name: "postern-certs"},
	})
	require.NoError(t, err)
	return store
}

func (c cluster) teamChart(t *testing.T) {
	const install = "helm upgrade --install guard charts/decider -n db -f testdata/team.yaml "
	for _, variant := range []struct{ args, endpoint string }{
		{"--set plaintext=true", `{"service":{"name":"guard","namespace":"db","port":9443},"tls":{"plaintext":true}}`},
		{"--set port=7000", `{"service":{"name":"guard","namespace":"db","port":7000}}`},
	} {
		c.must(t, install+variant.args)
		_, err := c.admit(t, "db", "guard")
		require.NoError(t, err)
		assert.JSONEq(t, variant.endpoint, c.must(t, "kubectl get decider protect-databases -o jsonpath={.spec.endpoint}"))
	}
	require.NoError(t, c.openCertificates(t).FillSecret(t.Context(), c.gateway, certs.DeciderSecret{Namespace: "db", Service: "guard", Name: "guard-postern-tls"}))
	c.must(t, install+"--set replicas=3")
	assert.NotEmpty(t, c.must(t, `kubectl -n db get secret guard-postern-tls -o jsonpath={.data.tls\.crt}`))
}

func (c cluster) rights(t *testing.T) {
	for request, allowed := range map[string]bool{
		"update validatingwebhookconfigurations/postern":   true,
		"watch mutatingwebhookconfigurations/postern":      true,
		"update leases/postern -n postern-system":          true,
		"patch deciders --subresource status":              true,
		"get pods -n db":                                   true,
		"watch endpointslices -n db":                       true,
		"list pods -A":                                     false,
		"get nodes --subresource proxy":                    false,
		"update deciders":                                  false,
		"create validatingwebhookconfigurations":           false,
		"update mutatingwebhookconfigurations/other":       false,
		"create secrets -n postern-system":                 false,
		"list secrets -n postern-system":                   false,
		"get secrets/other -n postern-system":              false,
		"get secrets/other -n db":                          false,
		"create serviceaccounts --subresource token -n db": false,
	} {
		out, _ := c.run(t, "", "kubectl auth can-i --as "+account+" "+request)
		assert.Regexp(t, map[bool]string{true: "(?m)^yes$", false: "(?m)^no$"}[allowed], out, request)
	}
}

func (c cluster) flowControl(t *testing.T) {
	level := c.must(t, "kubectl get prioritylevelconfiguration postern -o jsonpath={.metadata.uid}")
	token := strings.TrimSpace(c.must(t, "kubectl -n postern-system create token postern"))
	assert.Eventually(t, func() bool {
		out, _ := c.run(t, "", "kubectl get --raw /api/v1/namespaces/db/pods/any -v8 --token "+token)
		return strings.Contains(out, "Prioritylevel-Uid: "+level)
	}, time.Minute, 200*time.Millisecond)
}

func (c cluster) upgrades(t *testing.T) {
	c.openCertificates(t)
	c.register(t, "widgets")
	c.must(t, `kubectl -n postern-system patch lease postern --type merge -p {"spec":{"holderIdentity":"one"}}`)
	const written = "kubectl -n postern-system get secret/postern-certs lease/postern validatingwebhookconfiguration/postern mutatingwebhookconfiguration/postern -o yaml"
	before := c.must(t, written)

	for _, args := range []string{"-f testdata/everything.yaml", "--reset-values"} {
		c.must(t, upgrade+args)
		pod, err := c.admit(t, "postern-system", "postern")
		require.NoError(t, err)
		assert.GreaterOrEqual(t, *pod.Spec.Priority, int32(1e9))
		for _, sidecar := range pod.Spec.InitContainers {
			for _, mount := range sidecar.VolumeMounts {
				assert.NotContains(t, mount.MountPath, "serviceaccount", "%s holds the gateway's token", sidecar.Name)
			}
		}
	}
	c.must(t, upgrade+"--set hostNetwork=true")
	_, err := c.admit(t, "postern-system", "postern")
	assert.ErrorContains(t, err, "hostNetwork=true", "Pod security must really be enforced")

	assert.Equal(t, before, c.must(t, written))
}

// register fills the webhook configurations as a gateway would that then died.
func (c cluster) register(t *testing.T, resource string) {
	nobody, err := testbed.FreeAddr()
	require.NoError(t, err)
	for _, kind := range []string{"validating", "mutating"} {
		out, err := c.run(t, `
webhooks:
  - name: all.postern.dev
    clientConfig: {url: "https://`+nobody+`"}
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["`+resource+`"]}]
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [postern-system]}]
`, "kubectl patch "+kind+"webhookconfiguration postern --type merge --patch-file /dev/stdin")
		require.NoError(t, err, out)
	}
}

func (c cluster) uninstall(t *testing.T) {
	writable := func() bool {
		_, err := c.run(t, "", "kubectl create configmap probe --dry-run=server")
		return err == nil
	}
	c.register(t, "*")
	require.Eventually(t, func() bool { return !writable() }, time.Minute, 100*time.Millisecond)

	c.must(t, "helm uninstall postern -n postern-system")
	require.Eventually(t, writable, time.Minute, 100*time.Millisecond)
	assert.Empty(t, c.must(t, "kubectl get -A -o name -l app.kubernetes.io/name=postern "+
		"validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,clusterrolebindings,flowschemas,prioritylevelconfigurations,priorityclasses,secrets,leases"))

	c.must(t, upgrade)
	c.must(t, "kubectl get decider protect-databases")
}
