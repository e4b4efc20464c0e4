package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

const (
	roleARN = "arn:aws:iam::111122223333:role/web"
	roleEnv = `spec.containers.0.env.#(name=="AWS_ROLE_ARN").value`
)

var podCreates = on("CREATE", "v1", "pods")

// podIdentity gives the env's default ServiceAccount a role.
func (e *env) podIdentity() v1alpha1.DeciderSpec {
	identity := e.example("pod-identity")
	identity.Params = params(fmt.Sprintf(`{"roles": {"%s/default": %q}}`, e.name, roleARN))
	identity.NamespaceSelector = nil
	return identity
}

func TestADryRunWorksWhateverTheDecidersSideEffects(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	careful, careless := e.serve(allow), e.serve(allow)
	e.enforce(deciders{
		"identity": e.podIdentity(),
		"careful":  {Endpoint: careful.endpoint, Rules: podCreates, SideEffects: v1alpha1.NoneOnDryRun},
		"careless": {Endpoint: careless.endpoint, Rules: podCreates, SideEffects: v1alpha1.Some, Phase: v1alpha1.Mutate},
	})
	run := []string{"run", "web", "--image=example.com/app:1", "--output=json"}

	rehearsal := e.kubectl(append(run, "--dry-run=server")...)

	assert.Equal(t, roleARN, field(rehearsal.stdout, roleEnv))
	assert.True(t, careful.takeOne(t).DryRun)
	assert.Empty(t, careless.take())
	assert.Regexp(t, `Warning: .*careless.*dry run`, rehearsal.stderr)
	assert.False(t, e.podIsAlive("web"))

	performance := e.kubectl(run...)

	assert.Equal(t, roleARN, field(performance.stdout, roleEnv))
	assert.False(t, careful.takeOne(t).DryRun)
	assert.False(t, careless.takeOne(t).DryRun)
	assert.Empty(t, performance.stderr)
}
