//go:build cluster

package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func (e env) applyExample(name string) {
	e.Kubectl("apply", "--filename=deploy/examples/"+name+".yaml")
	e.Cleanup(func() { e.Kubectl("delete", "--filename=deploy/examples/"+name+".yaml") })
}

func TestExecAndDrainAreJudgedByThePodsLabel(t *testing.T) {
	e := newEnv(t)
	e.applyExample("cel")
	e.applyExample("eviction-guard")
	e.CreatePod(runnable("db", "drained="+e.Namespace, "postern.dev/no-exec=true", "interceptDBSetPodEvictions=true"))
	e.CreatePod(runnable("web", "drained="+e.Namespace))
	e.Kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=2m")
	e.Settled("no-exec", "protect-databases")

	assert.Contains(t, e.KubectlRefused("exec", "db", "--", "/ko-app/postern", "version"), "Pod db is labelled postern.dev/no-exec")
	assert.Equal(t, "postern test\n", e.Kubectl("exec", "web", "--", "/ko-app/postern", "version").Stdout)

	t.Cleanup(func() { e.Sh("kubectl uncordon $(kubectl get nodes -o name)") })
	drain := e.StartKubectl(append([]string{"drain", "--force", "--pod-selector=drained=" + e.Namespace}, strings.Fields(e.Kubectl("get", "pods", "-o=jsonpath={..nodeName}").Stdout)...)...)
	e.AwaitOutput(drain, "postern.dev/evictable")
	e.Eventually(func(t *assert.CollectT) { assert.Equal(t, []string{"db"}, e.podsIn(e.Namespace)) })
	e.Kubectl("annotate", "pod", "db", "postern.dev/evictable=true")
	harness.Receive(t, drain.Exited())
	require.NoError(t, drain.Stop(), "drain's exit status")
	assert.Empty(t, e.podsIn(e.Namespace))
}

func TestACustomParentIsGrantedThroughTheAggregatedRole(t *testing.T) {
	e := newEnv(t)
	e.Define("gateway/e2e/testdata/widgets.yaml")
	t.Cleanup(func() { e.Kubectl("delete", "--ignore-not-found", "crd/widgets.example.com", "clusterrole/widgets") })
	e.Kubectl("create", "--filename="+e.File("---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {pool: {size: 1}}}"))
	e.Apply("widgets", `handler: cel, params: {validations: [{expression: "object.spec.pool.size < 2", message: too many}]}`,
		"rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [UPDATE], resources: [widgets]}]")
	scaling := func(message string) func(*assert.CollectT) {
		return func(t *assert.CollectT) {
			_, err := e.TryKubectl("scale", "widget/one", "--replicas=2", "--dry-run=server")
			assert.ErrorContains(t, err, message)
		}
	}
	e.Eventually(e.Reports("widgets", "ParentsReadable", "Forbidden", "widgets.example.com", "postern.dev/aggregate-to-parents"))
	e.Eventually(scaling("cannot get resource"))

	e.Sh("kubectl create clusterrole widgets --verb get --resource widgets.example.com && kubectl label clusterrole widgets postern.dev/aggregate-to-parents=true")
	e.Settled("widgets")
	e.Eventually(scaling("widgets: too many"))
}
