package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestFailurePolicyGovernsEveryKindOfFailure(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	gone := e.Serve(harness.Allow)
	mutator := func(answer harness.Answer) v1alpha1.DeciderSpec {
		return v1alpha1.DeciderSpec{Endpoint: e.Serve(answer).Endpoint, Phase: v1alpha1.Mutate}
	}
	failures := deciders{
		"down":               {Endpoint: gone.Endpoint},
		"hanging":            {Endpoint: e.serveHeld().Endpoint, Timeout: "200ms"},
		"no-verdict":         {Endpoint: e.Serve(func(*request) *response { return &response{} }).Endpoint},
		"patching-validator": {Endpoint: e.Serve(harness.MergePatch(`{"data": {"a": "b"}}`)).Endpoint},
		"wrong-type":         mutator(harness.MergePatch(`{"data": {"a": 1}}`)),
		"half-a-patch":       mutator(harness.JSONPatch(`[{"op": "add", "path": "/data", "value": {"a": "b"}}, {"op": "remove", "path": "/absent"}]`)),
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
	gone.Stop()
	create := func(decider string) []string {
		return []string{"create", "--output=json", "--validate=false", "--filename", e.File(
			`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "try-", "labels": {"for": "` + decider + `"}}}`)}
	}

	for failure := range failures {
		assert.Contains(t, e.KubectlRefused(create(failure+"-closed")...), failure+"-closed")

		created := e.Kubectl(create(failure + "-open")...)
		assert.Regexp(t, "Warning: .*"+failure+"-open", created.Stderr)
		assert.Empty(t, field(created.Stdout, "data"), "%s: a failed decider's edits were kept", failure)
	}
}

func TestIgnoreDoesNotCoverADenial(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.enforce(deciders{"guard": {Endpoint: e.Serve(harness.Deny("closed")).Endpoint, Rules: configMapCreates, FailurePolicy: v1alpha1.Ignore}})

	_, err := e.Write()

	harness.RequireRefused(t, err, http.StatusForbidden, "closed")
}

func TestAFailedEvictionCanBeRetried(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.runPod(harness.Pod("db"))
	gone := e.Serve(harness.Allow)
	e.enforce(deciders{"gone": {Endpoint: gone.Endpoint, Rules: evictions}})
	gone.Stop()

	harness.RequireRefused(t, e.Evict("db"), http.StatusTooManyRequests, "gone")

	assert.True(t, e.PodIsAlive("db"))
}
