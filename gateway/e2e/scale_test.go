package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

var deploymentWrites = on("CREATE,UPDATE", "apps/v1", "deployments")

// memoryBudget allows eight Pods of 128Mi.
func (e *env) memoryBudget() v1alpha1.DeciderSpec {
	budget := e.example("replica-budget")
	budget.Params, budget.NamespaceSelector = params(`{"maxMemory": "1Gi"}`), nil
	return budget
}

func TestAnOrdinaryWebhookOnDeploymentsMissesAScale(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createDeployment("web", 1)
	e.denyWithOrdinaryWebhook(deploymentWrites, nil, func() error {
		_, err := e.Client.AppsV1().Deployments(e.Namespace).Patch(t.Context(), "web", types.MergePatchType,
			[]byte(`{"spec": {"replicas": 9}}`), metav1.PatchOptions{DryRun: dryRun})
		return err
	})

	e.Kubectl("scale", "deployment/web", "--replicas=9")

	assert.Equal(t, "9", e.Kubectl("get", "deployment/web", "--output=jsonpath={.spec.replicas}").Stdout)
}

func TestABudgetOnDeploymentsHoldsThroughScale(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createDeployment("web", 1)
	e.enforce(deciders{"memory-budget": e.memoryBudget()})

	assert.Contains(t, e.KubectlRefused("patch", "deployment/web", `--patch={"spec": {"replicas": 9}}`), "memory-budget")
	assert.Contains(t, e.KubectlRefused("scale", "deployment/web", "--replicas=9"), "memory-budget")
	// With a precondition kubectl sends a PUT instead of a PATCH.
	assert.Contains(t, e.KubectlRefused("scale", "deployment/web", "--replicas=9", "--current-replicas=1"), "memory-budget")
	e.Kubectl("scale", "deployment/web", "--replicas=8")

	assert.Equal(t, "8", e.Kubectl("get", "deployment/web", "--output=jsonpath={.spec.replicas}").Stdout)
}

func TestEveryScalableKindIsProjectedToAndFromZero(t *testing.T) {
	t.Parallel()
	const template = `template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: example.com/app:1}]}}`
	const workload = `{replicas: 2, selector: {matchLabels: {app: web}}, ` + template + `}`
	for _, kind := range []struct{ apiVersion, name, replicasPath, spec string }{
		{"apps/v1", "Deployment", "spec.replicas", workload},
		{"apps/v1", "StatefulSet", "spec.replicas", workload},
		{"apps/v1", "ReplicaSet", "spec.replicas", workload},
		{"v1", "ReplicationController", "spec.replicas", `{replicas: 2, ` + template + `}`},
		{"example.com/v1", "Widget", "spec.pool.size", `{pool: {size: 2}}`},
	} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			resource := strings.ToLower(kind.name) + "s"
			e.Kubectl("create", "--filename", e.File(fmt.Sprintf(
				"apiVersion: %s\nkind: %s\nmetadata: {name: web, labels: {guarded: 'true'}}\nspec: %s", kind.apiVersion, kind.name, kind.spec)))
			limit := e.Serve(func(req *request) *response {
				if gjson.Get(req.Object, kind.replicasPath).Int() > 5 {
					return harness.Deny("five at most")(req)
				}
				return harness.Allow(req)
			})
			direct := e.Serve(harness.Allow)
			e.enforce(deciders{
				"limit":  {Endpoint: limit.Endpoint, Rules: on("UPDATE", kind.apiVersion, resource), ObjectSelector: selecting(guarded)},
				"direct": {Endpoint: direct.Endpoint, Rules: on("UPDATE", kind.apiVersion, resource+"/scale"), ObjectSelector: selecting(guarded)},
			})

			for _, step := range []struct{ from, to string }{{"2", "0"}, {"0", "3"}} {
				e.Kubectl("scale", resource+"/web", "--replicas="+step.to, "--as=autoscaler", "--as-group=system:masters")

				got := limit.TakeLast(t)
				assert.Equal(t, posternv1.Operation_OPERATION_UPDATE, got.Operation)
				assert.Equal(t, kind.name, got.GetKind().GetKind())
				assert.Equal(t, "autoscaler", got.GetUser().GetName())
				assert.Equal(t, "scale", got.GetVia().GetSubresource())
				assert.Equal(t, step.from, field(got.OldObject, kind.replicasPath))
				assert.Equal(t, step.to, field(got.Object, kind.replicasPath))
				assert.Equal(t, []string{"/" + strings.ReplaceAll(kind.replicasPath, ".", "/")}, got.Changes)

				got = direct.TakeLast(t)
				assert.Equal(t, "Scale", got.GetKind().GetKind())
				assert.Equal(t, step.from, field(got.OldObject, "spec.replicas"))
				assert.Equal(t, step.to, field(got.Object, "spec.replicas"))
				assert.Equal(t, step.from, field(got.Parent, kind.replicasPath))
			}
			assert.Contains(t, e.KubectlRefused("scale", resource+"/web", "--replicas=6"), "five at most")
			assert.Equal(t, "3", field(e.Kubectl("get", resource+"/web", "--output=json").Stdout, kind.replicasPath))
		})
	}
}

func TestAMutatorOnTheParentChangesOnlyTheReplicasOfAScale(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.Kubectl("create", "--filename", e.File(widget("v1", "web", `{"pool": {"size": 5}}`)))
	floor := e.Serve(harness.MergePatch(`{"spec": {"pool": {"size": 2}, "colour": "red"}}`))
	e.enforce(deciders{"floor": {Endpoint: floor.Endpoint, Phase: v1alpha1.Mutate, Rules: on("UPDATE", "example.com/v1", "widgets")}})

	// A Scale to zero arrives with no replicas field to replace.
	scaled := e.Kubectl("scale", "widget/web", "--replicas=0")

	assert.Contains(t, scaled.Stderr, "Warning: ")
	assert.Contains(t, scaled.Stderr, "floor")
	assert.JSONEq(t, `{"pool": {"size": 2}}`, field(e.Kubectl("get", "widget/web", "--output=json").Stdout, "spec"))
}

// racer is one of two ways to raise a Deployment's total. Either alone fits the
// budget, and both together do not.
type racer struct {
	subresource     []string
	raise, lower    string
	raised, refused atomic.Int32
}

func TestRacingWritersNeverExceedTheBudget(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	created := e.createDeployment("web", 1)
	e.enforce(deciders{"memory-budget": e.memoryBudget()})
	deployments := e.Client.AppsV1().Deployments(e.Namespace)
	versions, err := deployments.Watch(t.Context(), metav1.ListOptions{ResourceVersion: created.ResourceVersion})
	require.NoError(t, err)
	defer versions.Stop()

	const memory = `{"spec": {"template": {"spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": %q}}}]}}}}`
	scale := &racer{subresource: []string{"scale"}, raise: `{"spec": {"replicas": 8}}`, lower: `{"spec": {"replicas": 1}}`}
	template := &racer{raise: fmt.Sprintf(memory, "1Gi"), lower: fmt.Sprintf(memory, "128Mi")}
	patch := func(body string, subresource ...string) error {
		_, err := deployments.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
		return err
	}
	contested := func() bool {
		return min(scale.raised.Load(), scale.refused.Load(), template.raised.Load(), template.refused.Load()) >= 5
	}
	write := func(r *racer) {
		for round := 0; round < 100 && (round < 8 || !contested()); round++ {
			switch err := patch(r.raise, r.subresource...); {
			case err == nil:
				r.raised.Add(1)
			case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "memory-budget"):
				r.refused.Add(1)
			default:
				t.Errorf("raising gave neither success nor the budget's denial: %v", err)
			}
			assert.NoError(t, patch(r.lower, r.subresource...), "lowering")
		}
	}
	var writers, closer sync.WaitGroup
	for range 10 {
		writers.Go(func() { write(scale) })
		writers.Go(func() { write(template) })
	}
	closer.Go(func() {
		writers.Wait()
		assert.NoError(t, patch(`{"spec": {"paused": true}}`), "marking the end")
	})
	defer closer.Wait()

	stored := map[string]int{}
	for done := false; !done; {
		spec := e.nextVersion(versions).(*appsv1.Deployment).Spec
		stored[fmt.Sprintf("%d × %s", *spec.Replicas, spec.Template.Spec.Containers[0].Resources.Limits.Memory())]++
		done = spec.Paused
	}

	t.Logf("stored versions: %v; scales refused: %d; templates refused: %d", stored, scale.refused.Load(), template.refused.Load())
	assert.ElementsMatch(t, []string{"1 × 128Mi", "8 × 128Mi", "1 × 1Gi"}, slices.Collect(maps.Keys(stored)), "8 × 1Gi is over the budget")
	assert.True(t, contested(), "both kinds of write must have been allowed and denied")
}

// The race above, made certain: the template grows while a scale is under review.
func TestAScaleIsReviewedAgainIfItsParentChanges(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createDeployment("web", 1)
	slow := e.serveHeld()
	e.enforce(deciders{
		"memory-budget": e.memoryBudget(),
		"slow":          {Endpoint: slow.Endpoint, Rules: on("UPDATE", "apps/v1", "deployments/scale")},
	})
	scaled := make(chan error, 1)
	go func() {
		_, err := e.Client.AppsV1().Deployments(e.Namespace).Patch(t.Context(), "web", types.MergePatchType,
			[]byte(`{"spec": {"replicas": 8}}`), metav1.PatchOptions{}, "scale")
		scaled <- err
	}()
	harness.Receive(t, slow.called)

	e.Kubectl("set", "resources", "deployment/web", "--limits=memory=1Gi")
	slow.release()

	harness.RequireRefused(t, harness.Receive(t, scaled), http.StatusForbidden, "memory-budget")
}
