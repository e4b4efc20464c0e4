package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

const (
	roleARN = "arn:aws:iam::111122223333:role/web"
	roleEnv = `spec.containers.0.env.#(name=="AWS_ROLE_ARN").value`
)

var podCreates = on("CREATE", "v1", "pods")

// podIdentity gives the env's default ServiceAccount a role.
func (e *env) podIdentity() v1alpha1.DeciderSpec {
	identity := e.example("pod-identity")
	identity.Params = params(fmt.Sprintf(`{"roles": {"%s/default": %q}}`, e.Namespace, roleARN))
	identity.NamespaceSelector = nil
	return identity
}

func TestADryRunWorksWhateverTheDecidersSideEffects(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	careful, careless := e.Serve(harness.Allow), e.Serve(harness.Allow)
	e.enforce(deciders{
		"identity": e.podIdentity(),
		"careful":  {Endpoint: careful.Endpoint, Rules: podCreates, SideEffects: v1alpha1.NoneOnDryRun},
		"careless": {Endpoint: careless.Endpoint, Rules: podCreates, SideEffects: v1alpha1.Some, Phase: v1alpha1.Mutate},
	})
	run := []string{"run", "web", "--image=example.com/app:1", "--output=json"}

	rehearsal := e.Kubectl(append(run, "--dry-run=server")...)

	assert.Equal(t, roleARN, field(rehearsal.Stdout, roleEnv))
	assert.True(t, careful.TakeOne(t).DryRun)
	assert.Empty(t, careless.Take())
	assert.Regexp(t, `Warning: .*careless.*dry run`, rehearsal.Stderr)
	assert.False(t, e.PodIsAlive("web"))

	performance := e.Kubectl(run...)

	assert.Equal(t, roleARN, field(performance.Stdout, roleEnv))
	assert.False(t, careful.TakeOne(t).DryRun)
	assert.False(t, careless.TakeOne(t).DryRun)
	assert.Empty(t, performance.Stderr)
}

func TestSideEffectsWaitForTheOtherValidators(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	denying := func(label string) *harness.Recorder {
		return e.Serve(func(req *request) *response {
			if field(req.GetObject(), "metadata.labels."+label) != "" {
				return harness.Deny("says no")(req)
			}
			return harness.Allow(req)
		})
	}
	actor := e.Serve(harness.Allow)
	e.enforce(deciders{
		"actor":     e.Spec(harness.OnConfigMaps, actor.At, "sideEffects: Some"),
		"beside":    e.Spec(harness.OnConfigMaps, denying("beside").At),
		"elsewhere": e.Spec(harness.OnConfigMaps, denying("elsewhere").At, "failurePolicy: Ignore"),
		"acts-too":  e.Spec(harness.OnConfigMaps, denying("acts-too").At, "sideEffects: NoneOnDryRun"),
	})
	for _, name := range []string{"beside", "elsewhere", "acts-too"} {
		_, err := e.Write(name + "=no")
		harness.RequireRefused(t, err, http.StatusForbidden, name+": says no")
		assert.Empty(t, actor.Take(), name)
	}
	e.OK(e.Write())
	assert.False(t, actor.TakeOne(t).GetDryRun())
}
