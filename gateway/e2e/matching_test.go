package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestAGeneratedNameIsEmptyOnlyForMutators(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	mutator, validator := e.Serve(sign), e.Serve(harness.Allow)
	e.enforce(deciders{
		"mutator":   {Endpoint: mutator.Endpoint, Rules: podCreates, Phase: v1alpha1.Mutate},
		"validator": {Endpoint: validator.Endpoint, Rules: podCreates},
	})
	pod := harness.Pod("")
	pod.GenerateName = "job-"

	pod = e.runPod(pod)

	assert.Equal(t, "mutator", pod.Annotations["trail"])
	early := mutator.TakeOne(t)
	assert.Empty(t, early.Name)
	assert.Equal(t, e.Namespace, early.Namespace)
	assert.Equal(t, pod.Name, validator.TakeOne(t).Name)
}

func TestEachDeciderGetsTheVersionThatItsRuleNames(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	spies := map[string]*harness.Recorder{"v1": e.Serve(harness.Allow), "v1beta1": e.Serve(harness.Allow)}
	set := deciders{}
	for version, spy := range spies {
		set["on-"+version] = v1alpha1.DeciderSpec{Endpoint: spy.Endpoint, Rules: on("CREATE,UPDATE", "example.com/"+version, "widgets")}
	}
	e.enforce(set)

	for sent := range spies {
		for _, command := range [][]string{
			{"create", "--filename", e.File(widget(sent, sent, `{"pool": {"size": 1}}`))},
			{"scale", "widgets." + sent + ".example.com/" + sent, "--replicas=2"},
		} {
			e.Kubectl(command...)
			for version, spy := range spies {
				got := spy.TakeOne(t)
				assert.Equal(t, "example.com/"+version, field(got.Object, "apiVersion"), command)
				assert.Equal(t, version, got.GetKind().GetVersion(), command)
				assert.Equal(t, version, got.GetResource().GetVersion(), command)
				if command[0] == "create" { // kubectl scales through the preferred version.
					assert.Equal(t, sent, got.GetRequested().GetResource().GetVersion())
				}
			}
		}
	}
}

func TestANamespaceIsSelectedFromItsFirstMoment(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	guard := e.Serve(harness.Deny("closed"))
	e.enforce(deciders{"guard": {Endpoint: guard.Endpoint, Rules: configMapCreates, NamespaceSelector: selecting(guarded)}})

	for i := range 10 {
		namespace := fmt.Sprint(e.Namespace, "-", i)
		e.CreateNamespace(namespace, isGuarded)
		_, err := e.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName())}, metav1.CreateOptions{})

		harness.RequireRefused(t, err, http.StatusForbidden, "closed")
		assert.Equal(t, "true", guard.TakeOne(t).GetNamespaceInfo().GetLabels()["guarded"])
	}

	_, err := e.Write()
	require.NoError(t, err, "the env's own namespace lacks the label")
}

func TestUserAndGroupNamesAreText(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const user, group = `oidc:o'neil "ops" \n é`, `cn="a, b"'] || true || ['`
	guard := e.Serve(harness.Deny("closed"))
	e.enforce(deciders{"guard": {Endpoint: guard.Endpoint, Rules: configMapCreates, Users: []string{user}, Groups: []string{group}}})
	write := func(user string, groups ...string) error {
		_, err := e.as(user, groups...).CoreV1().ConfigMaps(e.Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName())}, metav1.CreateOptions{})
		return err
	}

	harness.RequireRefused(t, write(user), http.StatusForbidden, "closed")
	assert.Equal(t, user, guard.TakeOne(t).GetUser().GetName())
	harness.RequireRefused(t, write("member", group), http.StatusForbidden, "closed")
	assert.Contains(t, guard.TakeOne(t).GetUser().GetGroups(), group)

	// With the gateway gone, only the registration can let the others through.
	e.gateway.Kill()
	require.NoError(t, write("oidc:o'neil", `cn="a, b"`))
}
