package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

func TestAGeneratedNameIsEmptyOnlyForMutators(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	mutator, validator := e.serve(sign), e.serve(allow)
	e.enforce(deciders{
		"mutator":   {Endpoint: mutator.endpoint, Rules: podCreates, Phase: v1alpha1.Mutate},
		"validator": {Endpoint: validator.endpoint, Rules: podCreates},
	})
	pod := newPod("", nil)
	pod.GenerateName = "job-"

	pod = e.createPod(pod)

	assert.Equal(t, "mutator", pod.Annotations["trail"])
	early := mutator.takeOne(t)
	assert.Empty(t, early.Name)
	assert.Equal(t, e.name, early.Namespace)
	assert.Equal(t, pod.Name, validator.takeOne(t).Name)
}

func TestEachDeciderGetsTheVersionThatItsRuleNames(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	spies := map[string]*recorder{"v1": e.serve(allow), "v1beta1": e.serve(allow)}
	set := deciders{}
	for version, spy := range spies {
		set["on-"+version] = v1alpha1.DeciderSpec{Endpoint: spy.endpoint, Rules: on("CREATE,UPDATE", "example.com/"+version, "widgets")}
	}
	e.enforce(set)

	for sent := range spies {
		for _, command := range [][]string{
			{"create", "--filename", e.file(widget(sent, sent, `{"pool": {"size": 1}}`))},
			{"scale", "widgets." + sent + ".example.com/" + sent, "--replicas=2"},
		} {
			e.kubectl(command...)
			for version, spy := range spies {
				got := spy.takeOne(t)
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
	door := e.serve(deny("closed"))
	e.enforce(deciders{"door": {Endpoint: door.endpoint, Rules: configMapCreates, NamespaceSelector: selecting(guarded)}})

	for i := range 10 {
		namespace := fmt.Sprint(e.name, "-", i)
		e.createNamespace(namespace, map[string]string{"guarded": "true"})
		_, err := e.client.CoreV1().ConfigMaps(namespace).Create(t.Context(), newConfigMap(nil), metav1.CreateOptions{})

		requireRefused(t, err, http.StatusForbidden, "closed")
		assert.Equal(t, "true", door.takeOne(t).GetNamespaceInfo().GetLabels()["guarded"])
	}

	_, err := e.tryConfigMap(nil)
	require.NoError(t, err, "the env's own namespace lacks the label")
}

func TestUserAndGroupNamesAreText(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const user, group = `oidc:o'neil "ops" \n é`, `cn="a, b"'] || true || ['`
	door := e.serve(deny("closed"))
	e.enforce(deciders{"door": {Endpoint: door.endpoint, Rules: configMapCreates, Users: []string{user}, Groups: []string{group}}})
	write := func(user string, groups ...string) error {
		_, err := e.as(user, groups...).CoreV1().ConfigMaps(e.name).Create(t.Context(), newConfigMap(nil), metav1.CreateOptions{})
		return err
	}

	requireRefused(t, write(user), http.StatusForbidden, "closed")
	assert.Equal(t, user, door.takeOne(t).GetUser().GetName())
	requireRefused(t, write("member", group), http.StatusForbidden, "closed")
	assert.Contains(t, door.takeOne(t).GetUser().GetGroups(), group)

	// With the gateway gone, only the registration can let the others through.
	e.gateway.Kill()
	require.NoError(t, write("oidc:o'neil", `cn="a, b"`))
}
