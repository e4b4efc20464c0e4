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
)

func TestMutatorsDoNotBreakADelete(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := e.createPod(newPod("web", nil))
	everything := on("*", "v1", "pods")
	identity := e.podIdentity()
	identity.Rules = everything
	labeller := e.serve(mergePatch(`{"metadata": {"labels": {"seen": "true"}}}`))
	e.enforce(deciders{
		"identity": identity,
		"defaults": {Handler: "defaults", Params: params(`{"always": {"metadata": {"labels": {"a": "b"}}}}`), Phase: v1alpha1.Mutate, Rules: everything},
		"labeller": {Endpoint: labeller.endpoint, Phase: v1alpha1.Mutate, Rules: everything},
	})

	deleted := e.kubectl("delete", "pod/web")

	assert.False(t, e.podIsAlive("web"))
	assert.Regexp(t, `Warning: .*labeller`, deleted.stderr)
	got := labeller.takeLast(t)
	assert.Empty(t, got.Object)
	assert.Equal(t, string(pod.UID), field(got.OldObject, "metadata.uid"))
}

func TestTheSDKHandsOverTheObjectThatIsBeingDeleted(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("db", guarded))
	e.createPod(newPod("web", nil))
	keeper := e.serveSDK(decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		if req.Object().Label("guarded") == "true" {
			return decider.Denyf("%s stays", req.DisplayName())
		}
		req.Object().Get("metadata", "labels", "seen").Set("true")
		return decider.Allow()
	}))
	e.enforce(deciders{"keeper": {Endpoint: keeper, Phase: v1alpha1.Mutate, Rules: on("DELETE", "v1", "pods")}})

	assert.Contains(t, e.kubectlRefused("delete", "pod/db"), "db stays")
	e.kubectl("delete", "pod/web")

	assert.Equal(t, "pod/db\n", e.kubectl("get", "pods", "--output=name").stdout)
}

func TestACollectionDeleteNamesEachObject(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("a", guarded))
	e.createPod(newPod("b", guarded))
	e.createPod(newPod("c", nil))
	e.createPod(newPod("keep", guarded))
	keeper := e.serve(func(req *request) *response {
		if req.Name == "keep" {
			return deny("keep stays")(req)
		}
		return allow(req)
	})
	e.enforce(deciders{"keeper": {Endpoint: keeper.endpoint, Rules: on("DELETE", "v1", "pods"), ObjectSelector: selecting(guarded)}})

	require.NoError(t, e.pods().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name!=keep"}))

	var names []string
	for _, got := range keeper.take() {
		names = append(names, got.Name)
	}
	slices.Sort(names)
	assert.Equal(t, []string{"a", "b"}, slices.Compact(names))

	requireRefused(t, e.pods().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), http.StatusForbidden, "keep stays")
	assert.Equal(t, "pod/keep\n", e.kubectl("get", "pods", "--output=name").stdout)
}
