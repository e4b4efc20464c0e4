package e2e

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// bareDecider is all that the protocol asks for: Decide, with no SDK.
type bareDecider struct {
	posternv1.UnimplementedDeciderServiceServer
}

func (bareDecider) Decide(_ context.Context, req *request) (*response, error) {
	if field(req.Object, "metadata.labels.guarded") == "true" {
		return harness.Deny("not that label")(req), nil
	}
	return harness.Allow(req), nil
}

func TestADeciderNeedsOnlyDecide(t *testing.T) {
	t.Parallel()
	for network, c := range map[string]struct{ listen, scheme string }{"tcp": {"127.0.0.1:0", ""}, "unix": {shortSocket(), "unix://"}} {
		t.Run(network, func(t *testing.T) {
			e := newEnv(t)
			listener, err := net.Listen(network, c.listen)
			require.NoError(t, err)
			e.ServeGRPC(listener, &posternv1.DeciderService_ServiceDesc, bareDecider{})
			e.enforce(deciders{"bare": {Endpoint: &v1alpha1.Endpoint{Address: c.scheme + listener.Addr().String()}, Rules: configMapCreates}})

			// The first call is the one that finds the stream missing.
			for range 2 {
				_, err := e.Write(isGuarded)
				harness.RequireRefused(t, err, http.StatusForbidden, "not that label")
				_, err = e.Write()
				require.NoError(t, err)
			}
		})
	}
}

func TestKubectlShowsEveryDenialAndViolation(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	invalid := e.Serve(harness.DenyWith(&posternv1.Deny{
		Message: "the data is wrong", Reason: posternv1.Reason_REASON_INVALID,
		Violations: []*posternv1.Violation{{Field: "data.port", Message: "must be a number"}},
	}))
	busy := e.Serve(harness.DenyWith(&posternv1.Deny{Message: "come back later", Reason: posternv1.Reason_REASON_RETRY_LATER}))
	e.enforce(deciders{
		"schema": {Endpoint: invalid.Endpoint, Rules: configMapCreates, Priority: 2},
		"freeze": {Endpoint: busy.Endpoint, Rules: configMapCreates, Priority: 1},
	})

	_, err := e.Write()
	harness.RequireRefused(t, err, http.StatusUnprocessableEntity)

	want := `(?s)freeze.*come back later.*schema.*the data is wrong.*data\.port.*must be a number`
	assert.Regexp(t, want, e.KubectlRefused("create", "configmap", "settings"))
	// Only here does kubectl get the status itself, and treat a 422 in its own way.
	assert.Regexp(t, want, e.KubectlRefused("apply", "--filename", e.File(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}`)))
}

func TestKubectlShowsWarningsWhateverTheVerdict(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	adviser := e.Serve(func(req *request) *response {
		resp := harness.Allow(req)
		if req.Name == "denied" {
			resp = harness.Deny("no")(req)
		}
		// The API server silently drops a warning that holds a control character.
		resp.Warnings = []string{`mind the "gap"`, "first line\nsecond\tline"}
		return resp
	})
	e.enforce(deciders{"adviser": {Endpoint: adviser.Endpoint, Rules: configMapCreates}})

	for _, stderr := range []string{e.Kubectl("create", "configmap", "allowed").Stderr, e.KubectlRefused("create", "configmap", "denied")} {
		assert.Regexp(t, `Warning: .*mind the "gap"`, stderr)
		assert.Regexp(t, `Warning: .*first line.+second.+line`, stderr)
	}
}
