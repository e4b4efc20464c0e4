package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

func TestFailurePolicyGovernsEveryKindOfFailure(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	gone := e.serve(allow)
	mutator := func(answer answer) v1alpha1.DeciderSpec {
		return v1alpha1.DeciderSpec{Endpoint: e.serve(answer).endpoint, Phase: v1alpha1.Mutate}
	}
	failures := deciders{
		"down":               {Endpoint: gone.endpoint},
		"hanging":            {Endpoint: e.serveHeld().endpoint, Timeout: "200ms"},
		"no-verdict":         {Endpoint: e.serve(func(*request) *response { return &response{} }).endpoint},
		"patching-validator": {Endpoint: e.serve(mergePatch(`{"data": {"a": "b"}}`)).endpoint},
		"wrong-type":         mutator(mergePatch(`{"data": {"a": 1}}`)),
		"half-a-patch":       mutator(jsonPatch(`[{"op": "add", "path": "/data", "value": {"a": "b"}}, {"op": "remove", "path": "/absent"}]`)),
	}
	set := deciders{}
	for failure, spec := range failures {
		for suffix, policy := range map[string]v1alpha1.FailurePolicy{"-closed": v1alpha1.Fail, "-open": v1alpha1.Ignore} {
			spec.Rules, spec.FailurePolicy = configMapCreates, policy
			spec.ObjectSelector = selecting(map[string]string{"for": failure + suffix})
			set[failure+suffix] = spec
		}
	}
	e.enforce(set)
	gone.server.Stop()
	create := func(decider string) []string {
		return []string{"create", "--output=json", "--validate=false", "--filename", e.file(
			`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "try-", "labels": {"for": "` + decider + `"}}}`)}
	}

	for failure := range failures {
		assert.Contains(t, e.kubectlRefused(create(failure+"-closed")...), failure+"-closed")

		created := e.kubectl(create(failure + "-open")...)
		assert.Regexp(t, "Warning: .*"+failure+"-open", created.stderr)
		assert.Empty(t, field(created.stdout, "data"), "%s: a failed decider's edits were kept", failure)
	}
}

func TestIgnoreDoesNotCoverADenial(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.enforce(deciders{"door": {Endpoint: e.serve(deny("closed")).endpoint, Rules: configMapCreates, FailurePolicy: v1alpha1.Ignore}})

	_, err := e.tryConfigMap(nil)

	requireRefused(t, err, http.StatusForbidden, "closed")
}

func TestAFailedEvictionCanBeRetried(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.createPod(newPod("db", nil))
	gone := e.serve(allow)
	e.enforce(deciders{"gone": {Endpoint: gone.endpoint, Rules: evictions}})
	gone.server.Stop()

	requireRefused(t, e.evict("db"), http.StatusTooManyRequests, "gone")

	assert.True(t, e.podIsAlive("db"))
}
