package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/postern-dev/postern/gateway/internal/admission/subresource"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func TestAServiceCreatedThroughItsStatusIsJudged(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	guard, services := e.Serve(harness.Deny("no Services")), e.Client.CoreV1().Services(e.Namespace)
	service := &corev1.Service{ObjectMeta: harness.Meta("web"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "example.com"}}
	for _, resources := range []string{"services", `"*/*"`} {
		e.enforce(deciders{"guard": e.Spec(harness.On(`"*"`, resources), guard.At, `matchConditions: [{name: web, expression: "object.metadata.name == 'web'"}]`)})
		_, err := services.UpdateStatus(e.Context(), service, metav1.UpdateOptions{})
		harness.RequireRefused(t, err, http.StatusForbidden, "no Services")
		seen := guard.TakeOne(t)
		assert.Equal(t, []string{"OPERATION_CREATE", "", "status"}, []string{seen.GetOperation().String(), seen.GetSubresource(), seen.GetRequested().GetSubresource()})
	}
}

func TestAStatusWriteThatChangesGenerateNameIsJudged(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.CreatePod(harness.Pod("web"))
	e.enforce(deciders{"guard": e.Spec(harness.On("UPDATE", "pods"), "handler: field-guard, params: {allow: []}")})
	_, err := e.PatchPod("web", `{"metadata": {"generateName": "other-"}}`, "status")
	harness.RequireRefused(t, err, http.StatusForbidden, "/metadata/generateName")
}

func TestALabelThatIsNeverStoredDodgesNoMutator(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.CreatePod(harness.Pod("web"))
	mutator := e.Serve(harness.JSONPatch(`[{"op": "add", "path": "/spec/ephemeralContainers/0/workingDir", "value": "/mutated"}]`))
	e.enforce(deciders{"m": e.Spec(harness.On("UPDATE", "pods"), "phase: Mutate", mutator.At, `matchConditions: [{name: unless, expression: "!object.metadata.?labels.?skip.hasValue()"}]`)})

	pod, err := e.PatchPod("web", `{"metadata": {"labels": {"skip": "yes"}}, "spec": {"hostname": "other", "ephemeralContainers": [{"name": "debug", "image": "a"}]}}`, "ephemeralcontainers")
	require.NoError(t, err)
	assert.Equal(t, "/mutated", pod.Spec.EphemeralContainers[0].WorkingDir)
	assert.Equal(t, []string{"/spec/ephemeralContainers"}, mutator.TakeOne(t).GetChanges())
}

// A subresource of a later Kubernetes fails this test, instead of being a way past a rule.
func TestEverySubresourceThatTakesWritesIsInTheTable(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	_, lists, err := e.Client.Discovery().ServerGroupsAndResources()
	require.NoError(t, err)
	known := 0
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		require.NoError(t, err)
		for _, served := range list.APIResources {
			resource, name, isSubresource := strings.Cut(served.Name, "/")
			if isSubresource && !slices.Equal(served.Verbs, []string{"get"}) {
				known++
				assert.Equal(t, name, subresource.Find(&pb.Resource{Group: version.Group, Resource: resource}, name).Name, "%s in %s", served.Name, version)
			}
		}
	}
	assert.Greater(t, known, 30)
}
