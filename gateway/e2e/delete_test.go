package e2e

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestMutatorsDoNotBreakADelete(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := e.runPod(harness.Pod("web"))
	everything := on("*", "v1", "pods")
	identity := e.podIdentity()
	identity.Rules = everything
	labeller := e.Serve(harness.MergePatch(`{"metadata": {"labels": {"seen": "true"}}}`))
	e.enforce(deciders{
		"identity": identity,
		"defaults": {Handler: "defaults", Params: params(`{"always": {"metadata": {"labels": {"a": "b"}}}}`), Phase: v1alpha1.Mutate, Rules: everything},
		"labeller": {Endpoint: labeller.Endpoint, Phase: v1alpha1.Mutate, Rules: everything},
	})

	deleted := e.Kubectl("delete", "pod/web")

	assert.False(t, e.PodIsAlive("web"))
	assert.Regexp(t, `Warning: .*labeller`, deleted.Stderr)
	got := labeller.TakeLast(t)
	assert.Empty(t, got.Object)
	assert.Equal(t, string(pod.UID), field(got.OldObject, "metadata.uid"))
}

func TestTheSDKHandsOverTheObjectThatIsBeingDeleted(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.runPod(harness.Pod("db", isGuarded))
	e.runPod(harness.Pod("web"))
	keeper := e.serveSDK(decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		if req.Object().Label("guarded") == "true" {
			return decider.Denyf("%s stays", req.DisplayName())
		}
		req.Object().Get("metadata", "labels", "seen").Set("true")
		return decider.Allow()
	}))
	e.enforce(deciders{"keeper": {Endpoint: keeper, Phase: v1alpha1.Mutate, Rules: on("DELETE", "v1", "pods")}})

	assert.Contains(t, e.KubectlRefused("delete", "pod/db"), "db stays")
	e.Kubectl("delete", "pod/web")

	assert.Equal(t, "pod/db\n", e.Kubectl("get", "pods", "--output=name").Stdout)
}

func TestACollectionDeleteNamesEachObject(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.runPod(harness.Pod("a", isGuarded))
	e.runPod(harness.Pod("b", isGuarded))
	e.runPod(harness.Pod("c"))
	e.runPod(harness.Pod("keep", isGuarded))
	keeper := e.Serve(func(req *request) *response {
		if req.Name == "keep" {
			return harness.Deny("keep stays")(req)
		}
		return harness.Allow(req)
	})
	e.enforce(deciders{"keeper": {Endpoint: keeper.Endpoint, Rules: on("DELETE", "v1", "pods"), ObjectSelector: selecting(guarded)}})

	require.NoError(t, e.Pods().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name!=keep"}))

	var names []string
	for _, got := range keeper.Take() {
		names = append(names, got.Name)
	}
	slices.Sort(names)
	assert.Equal(t, []string{"a", "b"}, slices.Compact(names))

	harness.RequireRefused(t, e.Pods().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), http.StatusForbidden, "keep stays")
	assert.Equal(t, "pod/keep\n", e.Kubectl("get", "pods", "--output=name").Stdout)
}
