//go:build cluster

package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestBesideTheControllers(t *testing.T) {
	e := newEnv(t)
	step := func(name string, run func(env)) {
		t.Run(name, func(t *testing.T) { run(env{e.InNewNamespace(t)}) })
	}
	step("an exempt user's rollout ends", exemptRollout)
	step("an autoscaler reports under a guard on version 1", autoscalerStatus)
	step("a mutator on ReplicaSets makes no more of them", replicaSetMutator)
	step("a mutator cannot take Pods out of their selector", selectorMutator)
	step("exemptions follow a workload to its Pods", exemptWorkloads)
}

func exemptRollout(e env) {
	e.deploy(e.Namespace, runnableDeployment("web"))
	e.Apply("args", harness.On("CREATE, UPDATE", "deployments"), "exemptions: [{users: [release], reason: trusted}]",
		"handler: cel, params: {existingViolations: Deny, validations: [{expression: '!has(object.spec.template.spec.containers[0].env)'}]}")
	e.Settled("args")
	e.Eventually(func(t *assert.CollectT) {
		_, err := e.TryKubectl("set", "env", "deployment/web", "A=1", "--dry-run=server")
		assert.Error(t, err)
	})
	e.Kubectl("set", "env", "deployment/web", "A=1", "--as=release", "--as-group=system:masters")
	e.awaitRollout(e.Namespace, "web")
	assert.Equal(e, "2", e.get(e.Namespace, "deployment/web", `{.metadata.annotations.deployment\.kubernetes\.io/revision}`))
}

func autoscalerStatus(e env) {
	e.Apply("frozen", "handler: field-guard, params: {allow: []}", "rules: [{apiGroups: [autoscaling], apiVersions: [v1], operations: [UPDATE], resources: [horizontalpodautoscalers]}]")
	e.Settled("frozen")
	e.deploy(e.Namespace, harness.Deployment("web", 0))
	e.Kubectl("autoscale", "deployment/web", "--max=2")
	e.KubectlRefused("annotate", "hpa/web", "a=b")
	e.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, e.get(e.Namespace, "hpa/web", "{.status.conditions}"), "AbleToScale")
	})
}

func replicaSetMutator(e env) {
	e.deploy(e.Namespace, runnableDeployment("web"))
	e.awaitRollout(e.Namespace, "web")
	e.Apply("deployments", harness.On("CREATE, UPDATE", "deployments, replicasets"), "phase: Mutate, handler: defaults, params: {ifAbsent: {spec: {template: "+hardened+"}}}")
	e.Apply("sets", harness.On("CREATE, UPDATE", "replicasets"), "phase: Mutate, handler: defaults, params: {always: {spec: {template: {metadata: {labels: {set: here}}}}}}")
	e.Settled("deployments", "sets")
	e.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, e.Kubectl("create", "deployment", "new", "--image=a", "--dry-run=server", "-o=json").Stdout, "runAsNonRoot")
	})
	replicaSets := func() []string { return strings.Fields(e.get(e.Namespace, "replicasets", "{.items[*].metadata.name}")) }

	e.scale(e.Namespace, "web", 2)
	assert.Len(e, replicaSets(), 1)
	e.restart(e.Namespace, "web")
	assert.Len(e, replicaSets(), 2)
	assert.Equal(e, "true", e.get(e.Namespace, "deployment/web", "{.spec.template.spec.securityContext.runAsNonRoot}"), "an edited template is mutated")

	e.forgeReplicaSet(e.Namespace, "web")
	assert.Equal(e, "here", e.get(e.Namespace, "replicaset/web-forged", "{.spec.template.metadata.labels.set}"), "a forged owner dodges no mutator")
}

func selectorMutator(e env) {
	e.Apply("relabel", harness.On("CREATE", "pods"), "phase: Mutate, handler: defaults, params: {always: {metadata: {labels: {app: other, tier: gold}}}}")
	e.Settled("relabel")
	e.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, e.Kubectl("run", "new", "--image=a", "--dry-run=server", "-o=json").Stdout, "gold")
	})
	e.deploy(e.Namespace, runnableDeployment("web"))
	e.Eventually(e.failsToCreate(e.Namespace, "relabel failed: its patch is unusable: it changes a label that ReplicaSet web-"))
	assert.Empty(e, e.podsIn(e.Namespace))

	e.deploy(e.Namespace, runnableDeployment("other", "tier=silver"))
	e.awaitRollout(e.Namespace, "other")
	assert.Equal(e, "gold", e.get(e.Namespace, "pods", "{..labels.tier}"), "a label outside the selector")
}

func exemptWorkloads(e env) {
	vendor := "vendor-" + e.Namespace
	e.CreateNamespace(vendor)
	exemptions := `exemptions: [{names: [legacy], reason: old}, {objectSelector: {matchLabels: {exempt: "yes"}}, reason: labelled}, {namespaces: ["vendor-*"], reason: not ours}]`
	e.Apply("owner", harness.On("CREATE, UPDATE", "configmaps, deployments, replicasets, pods"), validation(hasOwner, "needs an owner"), exemptions)
	e.Apply("pods-only", harness.On("CREATE, DELETE", "pods"), validation("false", "no Pods"), exemptions)
	e.Settled("owner", "pods-only")
	e.Eventually(e.Refuses("needs an owner"))

	labelled := runnableDeployment("labelled")
	labelled.Labels = map[string]string{"exempt": "yes"}
	for deployment, namespace := range map[*appsv1.Deployment]string{runnableDeployment("legacy"): e.Namespace, labelled: e.Namespace, runnableDeployment("any"): vendor} {
		e.deploy(namespace, deployment)
		e.scale(namespace, deployment.Name, 2)
		e.restart(namespace, deployment.Name)
	}
	pods, err := e.Pods().List(e.Context(), metav1.ListOptions{LabelSelector: "app=legacy"})
	require.NoError(e, err)
	own := pods.Items[slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })]
	assert.NoError(e, e.Evict(own.Name, metav1.DryRunAll), "a Pod that exists is covered too")

	forged := runnable(own.GenerateName+"forged", "app=legacy")
	forged.OwnerReferences = own.OwnerReferences
	_, err = e.Pods().Create(e.Context(), forged, metav1.CreateOptions{})
	assert.ErrorContains(e, err, "no Pods")

	e.Remove("owner") // so that the forged ReplicaSet is stored
	e.Eventually(e.Unenforced(e.Namespace, "owner"))
	e.forgeReplicaSet(e.Namespace, "legacy")
	e.Eventually(e.failsToCreate(e.Namespace, "no Pods"))
	assert.Empty(e, e.get(e.Namespace, "pods --selector=app=forged", "{..name}"))
}
