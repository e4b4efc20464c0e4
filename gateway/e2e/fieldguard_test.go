package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

// Nodes are in no namespace, so the tests that use the example take turns, and
// none runs in parallel: one counts all of the API server's webhook calls.
const (
	awsNode      = "system:serviceaccount:kube-system:aws-node"
	allowedLabel = "vpc.amazonaws.com/has-trunk-attached"
)

func TestAFieldGuardLimitsOneAccountToItsLabels(t *testing.T) {
	e := newEnv(t)
	node := "node/" + e.createNode(nil).Name
	e.enforce(deciders{"node-labels": e.example("field-guard")})
	asGuarded := func(args ...string) []string { return append(args, "--as="+awsNode, "--as-group=system:masters") }

	// The write also moves managedFields and resourceVersion, which must not count.
	e.Kubectl(asGuarded("label", node, allowedLabel+"=true")...)

	refusal := e.KubectlRefused(asGuarded("label", node, allowedLabel+"=false", "role=gpu", "--overwrite")...)
	assert.Contains(t, refusal, "role")
	assert.NotContains(t, refusal, "managedFields")
	assert.Contains(t, e.KubectlRefused(asGuarded("patch", node, `--patch={"spec": {"unschedulable": true}}`)...), "unschedulable")

	e.Kubectl("label", node, "role=gpu")
}

func TestAFieldGuardHoldsThroughStatusWhileHeartbeatsStayInTheAPIServer(t *testing.T) {
	e := newEnv(t)
	node := e.createNode(nil).Name
	e.enforce(deciders{"node-labels": e.example("field-guard")})
	nodes := e.as(awsNode).CoreV1().Nodes()
	patchStatus := func(patch string) error {
		_, err := nodes.Patch(t.Context(), node, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		return err
	}
	heartbeats := func() {
		for i := range 10 {
			require.NoError(t, patchStatus(fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": "True", "message": "%d"}]}}`, i)))
		}
	}

	before := e.webhookCallsOnUpdates()
	heartbeats()
	assert.Equal(t, before, e.webhookCallsOnUpdates(), "ordinary status writes reached a webhook")

	harness.RequireRefused(t, patchStatus(`{"metadata": {"labels": {"role": "gpu"}}}`), http.StatusForbidden, "role")
	harness.RequireRefused(t, patchStatus(`{"metadata": {"annotations": {"note": "mine"}}}`), http.StatusForbidden, "note")
	require.NoError(t, patchStatus(`{"metadata": {"labels": {"`+allowedLabel+`": "true"}}}`))
	assert.GreaterOrEqual(t, e.webhookCallsOnUpdates(), before+3, "the count misses calls that were made")

	e.gateway.Kill()
	heartbeats()
}

// webhookCallsOnUpdates reads the API server's own count, over all webhooks.
func (e *env) webhookCallsOnUpdates() int {
	e.Helper()
	calls := 0
	for line := range strings.Lines(e.Kubectl("get", "--raw=/metrics").Stdout) {
		if strings.HasPrefix(line, "apiserver_admission_webhook_request_total{") && strings.Contains(line, `operation="UPDATE"`) {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			require.NoError(e, err)
			calls += count
		}
	}
	return calls
}
