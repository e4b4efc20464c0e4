package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

var podUpdates = on("UPDATE", "v1", "pods")

const debugContainer = `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "example.com/shell:1"}]}}`

func TestARuleOnPodsSeesTheirSideDoors(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ subresource, since, patch, change string }{
		{"ephemeralcontainers", "1.25", debugContainer, "/spec/ephemeralContainers"},
		{"resize", "1.33", `{"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "8"}, "requests": {"cpu": "8"}}}]}}`, "/spec/containers/0/resources/limits/cpu"},
		{"status", "1.0", `{"metadata": {"labels": {"guarded": "false"}}}`, "/metadata/labels/guarded"},
	} {
		t.Run(c.subresource, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			e.skipBefore(c.since, "pods/"+c.subresource)
			e.createPod(newPod("web", guarded))
			frozen, optedOut := e.serve(deny("frozen")), e.serve(allow)
			e.enforce(deciders{
				"freeze":    {Endpoint: frozen.endpoint, Rules: podUpdates, ObjectSelector: selecting(guarded)},
				"opted-out": {Endpoint: optedOut.endpoint, Rules: podUpdates, IncludeSubresources: []string{}},
			})

			_, err := e.patchPod("web", c.patch, c.subresource)

			requireRefused(t, err, http.StatusForbidden, "frozen")
			got := frozen.takeLast(t)
			assert.Empty(t, got.Subresource)
			assert.Equal(t, c.subresource, got.GetVia().GetSubresource())
			assert.Contains(t, got.Changes, c.change)
			assert.Empty(t, optedOut.take())
		})
	}
}

func TestAMutatorChangesOnlyTheNewEphemeralContainer(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("web", nil))
	_, err := e.patchPod("web", debugContainer, "ephemeralcontainers")
	require.NoError(t, err)
	// The API server would refuse a change to either of the containers already there.
	mirror := e.serve(func(req *request) *response {
		var operations []string
		for _, path := range []string{"containers/0", "ephemeralContainers/0", "ephemeralContainers/1"} {
			operations = append(operations, `{"op": "replace", "path": "/spec/`+path+`/image", "value": "mirror.example.com/image"}`)
		}
		return jsonPatch("[" + strings.Join(operations, ",") + "]")(req)
	})
	e.enforce(deciders{"mirror": {Endpoint: mirror.endpoint, Phase: v1alpha1.Mutate, Rules: podUpdates}})

	pod, err := e.patchPod("web", `{"spec": {"ephemeralContainers": [{"name": "second", "image": "example.com/shell:1"}]}}`, "ephemeralcontainers")

	require.NoError(t, err)
	images := map[string]string{"app": pod.Spec.Containers[0].Image}
	for _, container := range pod.Spec.EphemeralContainers {
		images[container.Name] = container.Image
	}
	assert.Equal(t, map[string]string{"app": "example.com/app:1", "debug": "example.com/shell:1", "second": "mirror.example.com/image"}, images)
}

func TestATerminatingPodCanShedItsFinalizerAndNothingElse(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := newPod("web", nil)
	pod.Finalizers = []string{"example.com/backup"}
	e.createPod(pod)
	e.kubectl("delete", "pod/web", "--wait=false")
	// A Pod's env is immutable, so this patch would leave the Pod stuck.
	injector := e.serve(jsonPatch(`[{"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "A", "value": "b"}]}]`))
	strict := e.serve(func(req *request) *response {
		if req.Finalizing {
			return allow(req)
		}
		return deny("no longer valid")(req)
	})
	validator := v1alpha1.DeciderSpec{Endpoint: strict.endpoint, Rules: podUpdates}

	e.enforce(deciders{"strict": validator})
	_, err := e.patchPod("web", `{"metadata": {"finalizers": null, "labels": {"smuggled": "true"}}}`)
	requireRefused(t, err, http.StatusForbidden, "no longer valid")

	e.enforce(deciders{"strict": validator, "injector": {Endpoint: injector.endpoint, Phase: v1alpha1.Mutate, Rules: podUpdates}})
	_, err = e.patchPod("web", `{"metadata": {"finalizers": null}}`)
	require.NoError(t, err)
	assert.Empty(t, injector.take())
	assert.Empty(t, e.kubectl("get", "pods", "--output=name").stdout)
}
