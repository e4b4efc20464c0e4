package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func when(expression string) []v1alpha1.MatchCondition {
	return []v1alpha1.MatchCondition{{Name: "chosen", Expression: expression}}
}

func TestMatchConditionsSeeTheObjectOrItsParent(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	guard := e.Serve(harness.Deny("closed"))
	e.enforce(deciders{
		"by-object": {Endpoint: guard.Endpoint, Rules: configMapCreates, MatchConditions: when(`object.metadata.?labels.?guarded.hasValue()`)},
		"by-parent": {Endpoint: guard.Endpoint, Rules: on("CREATE", "v1", "pods/eviction"), MatchConditions: when(`parent.metadata.name == "held"`)},
	})
	e.runPod(harness.Pod("held"))
	e.runPod(harness.Pod("free"))

	harness.RequireRefused(t, e.Evict("held"), http.StatusTooManyRequests, "by-parent")
	require.NoError(t, e.Evict("free"))
	_, err := e.Write(isGuarded)
	harness.RequireRefused(t, err, http.StatusForbidden, "by-object")

	// With the gateway gone, only the registration can let the others through.
	e.gateway.Kill()
	_, err = e.Write()
	require.NoError(t, err)
}

func TestADeciderSeesAndChangesOnlyWhatIsGranted(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	granted := func(answer harness.Answer) (*harness.Recorder, v1alpha1.DeciderSpec) {
		spy := e.Serve(answer)
		return spy, v1alpha1.DeciderSpec{
			Endpoint: spy.Endpoint, Rules: podCreates, Phase: v1alpha1.Mutate, FailurePolicy: v1alpha1.Ignore,
			Reads: []string{"/metadata/labels"}, Writes: []string{"/metadata/labels/team"},
		}
	}
	spy, modest := granted(harness.MergePatch(`{"metadata": {"labels": {"team": "shop"}}}`))
	_, greedy := granted(harness.MergePatch(`{"metadata": {"labels": {"team": "other", "admin": "true"}}}`))
	e.enforce(deciders{"a-modest": modest, "b-greedy": greedy})

	pod, err := e.Pods().Create(t.Context(), harness.Pod("web", "app=web"), metav1.CreateOptions{})

	require.NoError(t, err)
	assert.Equal(t, map[string]string{"app": "web", "team": "shop"}, pod.Labels)
	assert.JSONEq(t, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "`+e.Namespace+`", "labels": {"app": "web"}}}`, spy.TakeOne(t).Object)
}
