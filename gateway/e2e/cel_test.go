package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func celDecider(t *testing.T, rules []admissionv1.RuleWithOperations, validations ...admissionv1.Validation) v1alpha1.DeciderSpec {
	text, err := json.Marshal(map[string]any{"validations": validations})
	require.NoError(t, err)
	return v1alpha1.DeciderSpec{Handler: "cel", Rules: rules, Params: params(string(text))}
}

func TestOneLineOfCELDeniesExecByThePodsLabel(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.runPod(harness.Pod("vault", "postern.dev/no-exec=true"))
	e.runPod(harness.Pod("web"))
	e.enforce(deciders{"no-exec": e.example("cel")})

	assert.Contains(t, e.KubectlRefused("exec", "vault", "--", "date"), "Pod vault is labelled postern.dev/no-exec")

	// Past admission, the API server finds no node to connect to.
	_, err := e.TryKubectl("exec", "web", "--", "date")
	assert.ErrorContains(t, err, "does not have a host assigned")
}

func TestCELSeesAScaleAsAChangeToItsParent(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createDeployment("web", 2)
	e.enforce(deciders{"steps": celDecider(t, on("UPDATE", "apps/v1", "deployments"), admissionv1.Validation{
		Expression:        "object.spec.replicas <= 2 * parent.spec.replicas",
		MessageExpression: "request.requestSubResource + ' of a ' + request.kind.kind + ' changes ' + changes.join()",
	})})

	assert.Contains(t, e.KubectlRefused("scale", "deployment/web", "--replicas=5"), "scale of a Deployment changes /spec/replicas")
	e.Kubectl("scale", "deployment/web", "--replicas=4")
}

func TestPaddingIsNoWayPastFailOpenCEL(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	spec := celDecider(t, on("CREATE", "v1", "configmaps"), admissionv1.Validation{
		Expression: "object.data.list.split(',').all(item, item != 'forbidden')",
	})
	spec.FailurePolicy = v1alpha1.Ignore
	e.enforce(deciders{"list": spec})

	padded := &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName())}
	padded.Data = map[string]string{"list": strings.Repeat("a,", 400_000) + "forbidden"}
	_, err := e.Client.CoreV1().ConfigMaps(e.Namespace).Create(t.Context(), padded, metav1.CreateOptions{})
	harness.RequireRefused(t, err, http.StatusForbidden, "too large to evaluate")

	_, err = e.Write()
	assert.NoError(t, err, "any other error fails open")
}

func TestACELErrorQuotesTheObjectOnlyToItsClient(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.enforce(deciders{"address": celDecider(t, on("CREATE", "v1", "configmaps"), admissionv1.Validation{
		Expression: "ip(object.metadata.labels.address).family() == 4",
	})})

	_, err := e.Write("address=MARKER")

	harness.RequireRefused(t, err, http.StatusInternalServerError, "validations[0]", "MARKER")
	e.Eventually(func(t *assert.CollectT) { assert.Contains(t, e.gateway.Log(), `"address"`) })
	assert.NotContains(t, e.gateway.Log(), "MARKER")
}
