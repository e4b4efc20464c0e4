package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

var evictions = on("CREATE", "v1", "pods/eviction")

func evictionGuard() v1alpha1.DeciderSpec {
	return v1alpha1.DeciderSpec{
		Handler: "eviction-guard", Params: params(`{"message": "wait for the failover"}`),
		Rules: evictions, ObjectSelector: selecting(guarded),
	}
}

func TestAnOrdinaryWebhookMissesTheEvictionOfASelectedPod(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("db", guarded))
	e.denyWithOrdinaryWebhook(on("CREATE,DELETE", "v1", "pods", "pods/eviction"), selecting(guarded), func() error {
		return e.pods().Delete(t.Context(), "db", metav1.DeleteOptions{DryRun: dryRun})
	})

	require.NoError(t, e.evict("db"))

	assert.False(t, e.podIsAlive("db"))
}

func TestAnEvictionIsSelectedByThePodsLabels(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	guard := e.example("eviction-guard")
	db := e.createPod(newPod("db", guard.ObjectSelector.MatchLabels))
	e.createPod(newPod("web", nil))
	spy := e.serve(allow)
	e.enforce(deciders{
		"protect-databases": guard,
		"spy":               {Endpoint: spy.endpoint, Rules: evictions, ObjectSelector: guard.ObjectSelector},
	})

	requireRefused(t, e.evict("db"), http.StatusTooManyRequests, "protect-databases")
	assert.True(t, e.podIsAlive("db"))
	got := spy.takeOne(t)
	assert.Equal(t, "Eviction", field(got.Object, "kind"))
	assert.Equal(t, string(db.UID), field(got.Parent, "metadata.uid"))
	assert.Equal(t, db.ResourceVersion, field(got.Parent, "metadata.resourceVersion"))
	assert.False(t, got.DryRun)

	require.NoError(t, e.evict("web"))
	assert.Empty(t, spy.take())
}

func TestDrainWaitsOnAHeldPodUntilItIsReleased(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := newPod("db", guarded)
	pod.Spec.NodeName = e.createNode(nil).Name
	e.createPod(pod)
	e.enforce(deciders{"protect-databases": evictionGuard()})

	drain := e.startKubectl("drain", e.name, "--force")
	require.NoError(t, drain.WaitUntil(t.Context(), func(context.Context) error {
		if log := drain.Log(); !strings.Contains(log, "will retry") || !strings.Contains(log, "wait for the failover") {
			return errors.New("drain has not reported the denial")
		}
		return nil
	}))
	require.True(t, e.podIsAlive("db"))

	e.kubectl("annotate", "pod", "db", "postern.dev/evictable=true")

	receive(t, drain.Exited())
	require.NoError(t, drain.Stop(), "drain's exit status")
	assert.Contains(t, drain.Log(), "drained")
	assert.False(t, e.podIsAlive("db"))
}

func TestADryRunDrainIsADryRunToDeciders(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := newPod("db", nil)
	pod.Spec.NodeName = e.createNode(nil).Name
	e.createPod(pod)
	spy := e.serve(allow)
	// This patch would drop the flag that kubectl puts inside the Eviction.
	careless := e.serve(jsonPatch(`[{"op": "add", "path": "/deleteOptions", "value": {"gracePeriodSeconds": 0}}]`))
	e.enforce(deciders{
		"on-evictions": {Endpoint: spy.endpoint, Rules: evictions},
		"on-deletes":   {Endpoint: spy.endpoint, Rules: on("DELETE", "v1", "pods")},
		"careless":     {Endpoint: careless.endpoint, Rules: evictions, Phase: v1alpha1.Mutate, FailurePolicy: v1alpha1.Ignore},
	})

	e.kubectl("drain", e.name, "--force", "--dry-run=server")

	requests := append(spy.take(), careless.take()...)
	assert.ElementsMatch(t, []string{"on-evictions", "on-deletes", "careless"}, callers(requests))
	for _, got := range requests {
		assert.True(t, got.DryRun, got.Decider)
	}
	assert.True(t, e.podIsAlive("db"))
}

func TestADryRunEvictionGetsTheRealVerdict(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("db", guarded))
	e.enforce(deciders{"protect-databases": evictionGuard()})

	err := e.pods().EvictV1(t.Context(), &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Name: "db"}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	})

	requireRefused(t, err, http.StatusTooManyRequests, "wait for the failover")
}

func TestARuleOnDeletesSeesAnEviction(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	pod := e.createPod(newPod("db", guarded))
	keeper := e.serve(denyWith(&posternv1.Deny{Message: "never", Reason: posternv1.Reason_REASON_FORBIDDEN}))
	e.enforce(deciders{"keeper": {Endpoint: keeper.endpoint, Rules: on("DELETE", "v1", "pods"), ObjectSelector: selecting(guarded)}})

	requireRefused(t, e.evict("db"), http.StatusForbidden, "keeper", "never")

	got := keeper.takeOne(t)
	assert.Equal(t, posternv1.Operation_OPERATION_DELETE, got.Operation)
	assert.Equal(t, string(pod.UID), field(got.OldObject, "metadata.uid"))
	assert.Equal(t, "eviction", got.GetVia().GetSubresource())
}

func TestLabelsOnAnEvictionDoNotCount(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("db", guarded))
	e.createPod(newPod("web", nil))
	guard := evictionGuard()
	guard.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "exempt", Operator: metav1.LabelSelectorOpDoesNotExist}}
	e.enforce(deciders{"protect-databases": guard})
	evict := func(name string, labels map[string]string) error {
		return e.pods().EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}

	requireRefused(t, evict("db", map[string]string{"exempt": "true", "guarded": "false"}), http.StatusTooManyRequests)
	require.NoError(t, evict("web", guarded))
}

func TestTheParentIsAlwaysTheStoredPod(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	spy := e.serve(allow)
	e.enforce(deciders{"spy": {Endpoint: spy.endpoint, Rules: evictions}})

	// Each Pod is evicted a moment after it replaced one of the same name.
	for range 5 {
		pod := e.createPod(newPod("db-0", nil))
		require.NoError(t, e.evict("db-0"))
		assert.Equal(t, string(pod.UID), field(spy.takeOne(t).Parent, "metadata.uid"))
	}

	// The gateway gives this answer itself: an allow could evict a replacement unseen.
	requireRefused(t, e.evict("db-0"), http.StatusNotFound)
	assert.Empty(t, spy.take())
}

func TestAMassEvictionGetsEveryVerdict(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const pods = 60
	labels := []map[string]string{nil, guarded}
	for i := range pods {
		e.createPod(newPod(fmt.Sprint("pod-", i), labels[i%2]))
	}
	e.enforce(deciders{"protect-databases": evictionGuard()})

	results := make([]error, pods)
	var group sync.WaitGroup
	for i := range pods {
		group.Go(func() { results[i] = e.evict(fmt.Sprint("pod-", i)) })
	}
	group.Wait()

	for i := 0; i < pods; i += 2 {
		require.NoError(t, results[i])
		requireRefused(t, results[i+1], http.StatusTooManyRequests, "wait for the failover")
	}
}
