package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

func when(expression string) []v1alpha1.MatchCondition {
	return []v1alpha1.MatchCondition{{Name: "chosen", Expression: expression}}
}

func TestMatchConditionsSeeTheObjectOrItsParent(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	door := e.serve(deny("closed"))
	e.enforce(deciders{
		"by-object": {Endpoint: door.endpoint, Rules: configMapCreates, MatchConditions: when(`object.metadata.?labels.?guarded.hasValue()`)},
		"by-parent": {Endpoint: door.endpoint, Rules: on("CREATE", "v1", "pods/eviction"), MatchConditions: when(`parent.metadata.name == "held"`)},
	})
	e.createPod(newPod("held", nil))
	e.createPod(newPod("free", nil))

	requireRefused(t, e.evict("held"), http.StatusTooManyRequests, "by-parent")
	require.NoError(t, e.evict("free"))
	_, err := e.tryConfigMap(guarded)
	requireRefused(t, err, http.StatusForbidden, "by-object")

	// With the gateway gone, only the registration can let the others through.
	e.gateway.Kill()
	_, err = e.tryConfigMap(nil)
	require.NoError(t, err)
}

func TestADeciderSeesAndChangesOnlyWhatIsGranted(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	granted := func(answer answer) (*recorder, v1alpha1.DeciderSpec) {
		spy := e.serve(answer)
		return spy, v1alpha1.DeciderSpec{
			Endpoint: spy.endpoint, Rules: podCreates, Phase: v1alpha1.Mutate, FailurePolicy: v1alpha1.Ignore,
			Reads: []string{"/metadata/labels"}, Writes: []string{"/metadata/labels/team"},
		}
	}
	spy, modest := granted(mergePatch(`{"metadata": {"labels": {"team": "shop"}}}`))
	_, greedy := granted(mergePatch(`{"metadata": {"labels": {"team": "other", "admin": "true"}}}`))
	e.enforce(deciders{"a-modest": modest, "b-greedy": greedy})

	pod, err := e.pods().Create(t.Context(), newPod("web", map[string]string{"app": "web"}), metav1.CreateOptions{})

	require.NoError(t, err)
	assert.Equal(t, map[string]string{"app": "web", "team": "shop"}, pod.Labels)
	assert.JSONEq(t, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "`+e.name+`", "labels": {"app": "web"}}}`, spy.takeOne(t).Object)
}
