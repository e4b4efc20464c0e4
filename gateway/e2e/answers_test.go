package e2e

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// bareDecider is all that the protocol asks for: Decide, with no SDK.
type bareDecider struct {
	posternv1.UnimplementedDeciderServiceServer
}

func (bareDecider) Decide(_ context.Context, req *request) (*response, error) {
	if field(req.Object, "metadata.labels.guarded") == "true" {
		return deny("not that label")(req), nil
	}
	return allow(req), nil
}

func TestADeciderNeedsOnlyDecide(t *testing.T) {
	t.Parallel()
	sockets, err := os.MkdirTemp("", "") // t.TempDir can be too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(sockets)) })

	for _, c := range []struct{ network, listen, scheme string }{
		{"tcp", "127.0.0.1:0", ""},
		{"unix", filepath.Join(sockets, "decider.sock"), "unix://"},
	} {
		t.Run(c.network, func(t *testing.T) {
			e := newEnv(t)
			_, addr := serveGRPC(t, c.network, c.listen, bareDecider{})
			e.enforce(deciders{"bare": {Endpoint: &v1alpha1.Endpoint{Address: c.scheme + addr.String()}, Rules: configMapCreates}})

			// The first call is the one that finds the stream missing.
			for range 2 {
				_, err := e.tryConfigMap(guarded)
				requireRefused(t, err, http.StatusForbidden, "not that label")
				_, err = e.tryConfigMap(nil)
				require.NoError(t, err)
			}
		})
	}
}

func TestKubectlShowsEveryDenialAndViolation(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	invalid := e.serve(denyWith(&posternv1.Deny{
		Message: "the data is wrong", Reason: posternv1.Reason_REASON_INVALID,
		Violations: []*posternv1.Violation{{Field: "data.port", Message: "must be a number"}},
	}))
	busy := e.serve(denyWith(&posternv1.Deny{Message: "come back later", Reason: posternv1.Reason_REASON_RETRY_LATER}))
	e.enforce(deciders{
		"schema": {Endpoint: invalid.endpoint, Rules: configMapCreates, Priority: 2},
		"freeze": {Endpoint: busy.endpoint, Rules: configMapCreates, Priority: 1},
	})

	_, err := e.tryConfigMap(nil)
	requireRefused(t, err, http.StatusUnprocessableEntity)

	want := `(?s)freeze.*come back later.*schema.*the data is wrong.*data\.port.*must be a number`
	assert.Regexp(t, want, e.kubectlRefused("create", "configmap", "settings"))
	// Only here does kubectl get the status itself, and treat a 422 in its own way.
	assert.Regexp(t, want, e.kubectlRefused("apply", "--filename", e.file(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}`)))
}

func TestKubectlShowsWarningsWhateverTheVerdict(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	adviser := e.serve(func(req *request) *response {
		resp := allow(req)
		if req.Name == "denied" {
			resp = deny("no")(req)
		}
		// The API server silently drops a warning that holds a control character.
		resp.Warnings = []string{`mind the "gap"`, "first line\nsecond\tline"}
		return resp
	})
	e.enforce(deciders{"adviser": {Endpoint: adviser.endpoint, Rules: configMapCreates}})

	for _, stderr := range []string{e.kubectl("create", "configmap", "allowed").stderr, e.kubectlRefused("create", "configmap", "denied")} {
		assert.Regexp(t, `Warning: .*mind the "gap"`, stderr)
		assert.Regexp(t, `Warning: .*first line.+second.+line`, stderr)
	}
}
