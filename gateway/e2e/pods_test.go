package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

var podUpdates = on("UPDATE", "v1", "pods")

const debugContainer = `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "example.com/shell:1"}]}}`

func TestARuleOnPodsSeesTheirSubresources(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ subresource, since, patch, change string }{
		{"ephemeralcontainers", "1.25", debugContainer, "/spec/ephemeralContainers"},
		{"resize", "1.33", `{"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "8"}, "requests": {"cpu": "8"}}}]}}`, "/spec/containers/0/resources/limits/cpu"},
		{"status", "1.0", `{"metadata": {"labels": {"guarded": "false"}}}`, "/metadata/labels/guarded"},
	} {
		t.Run(c.subresource, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			if !e.Serves(c.since) {
				t.Skip("this Kubernetes lacks pods/" + c.subresource)
			}
			e.runPod(harness.Pod("web", isGuarded))
			frozen, optedOut := e.Serve(harness.Deny("frozen")), e.Serve(harness.Allow)
			e.enforce(deciders{
				"freeze":    {Endpoint: frozen.Endpoint, Rules: podUpdates, ObjectSelector: selecting(guarded)},
				"opted-out": {Endpoint: optedOut.Endpoint, Rules: podUpdates, IncludeSubresources: []string{}},
			})

			_, err := e.PatchPod("web", c.patch, c.subresource)

			harness.RequireRefused(t, err, http.StatusForbidden, "frozen")
			got := frozen.TakeLast(t)
			assert.Empty(t, got.Subresource)
			assert.Equal(t, c.subresource, got.GetVia().GetSubresource())
			assert.Contains(t, got.Changes, c.change)
			assert.Empty(t, optedOut.Take())
		})
	}
}

func TestAMutatorChangesOnlyTheNewEphemeralContainer(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.runPod(harness.Pod("web"))
	_, err := e.PatchPod("web", debugContainer, "ephemeralcontainers")
	require.NoError(t, err)
	// The API server would refuse a change to either of the containers already there.
	mirror := e.Serve(func(req *request) *response {
		var operations []string
		for _, path := range []string{"containers/0", "ephemeralContainers/0", "ephemeralContainers/1"} {
			operations = append(operations, `{"op": "replace", "path": "/spec/`+path+`/image", "value": "mirror.example.com/image"}`)
		}
		return harness.JSONPatch("[" + strings.Join(operations, ",") + "]")(req)
	})
	e.enforce(deciders{"mirror": {Endpoint: mirror.Endpoint, Phase: v1alpha1.Mutate, Rules: podUpdates}})

	pod, err := e.PatchPod("web", `{"spec": {"ephemeralContainers": [{"name": "second", "image": "example.com/shell:1"}]}}`, "ephemeralcontainers")

	require.NoError(t, err)
	images := map[string]string{"app": pod.Spec.Containers[0].Image}
	for _, container := range pod.Spec.EphemeralContainers {
		images[container.Name] = container.Image
	}
	assert.Equal(t, map[string]string{"app": "example.test/app:1", "debug": "example.com/shell:1", "second": "mirror.example.com/image"}, images)
}

func TestATerminatingPodCanShedItsFinalizerAndNothingElse(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := harness.Pod("web")
	pod.Finalizers = []string{"example.com/backup"}
	e.runPod(pod)
	e.Kubectl("delete", "pod/web", "--wait=false")
	// A Pod's env is immutable, so this patch would leave the Pod stuck.
	injector := e.Serve(harness.JSONPatch(`[{"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "A", "value": "b"}]}]`))
	strict := e.Serve(func(req *request) *response {
		if req.Finalizing {
			return harness.Allow(req)
		}
		return harness.Deny("no longer valid")(req)
	})
	validator := v1alpha1.DeciderSpec{Endpoint: strict.Endpoint, Rules: podUpdates}

	e.enforce(deciders{"strict": validator})
	_, err := e.PatchPod("web", `{"metadata": {"finalizers": null, "labels": {"smuggled": "true"}}}`)
	harness.RequireRefused(t, err, http.StatusForbidden, "no longer valid")

	e.enforce(deciders{"strict": validator, "injector": {Endpoint: injector.Endpoint, Phase: v1alpha1.Mutate, Rules: podUpdates}})
	_, err = e.PatchPod("web", `{"metadata": {"finalizers": null}}`)
	require.NoError(t, err)
	assert.Empty(t, injector.Take())
	assert.Empty(t, e.Kubectl("get", "pods", "--output=name").Stdout)
}
