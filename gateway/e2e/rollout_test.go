package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

// The page's manifests, on a cluster of their own: its gateway follows every Decider there.
func TestThePolicyOfTheRolloutPageGoesFromScanToEnforce(t *testing.T) {
	t.Parallel()
	e := &env{Env: suite.NewAPIServer(t)}
	kubeconfig := "--kubeconfig=" + e.Kubeconfig
	scale := func(name, replicas string) (harness.Output, error) {
		return e.TryKubectl("scale", "deployment/"+name, "--replicas="+replicas, "--dry-run=server")
	}
	e.Define(harness.DeciderDefinition)
	for name, replicas := range map[string]string{"web": "2", "batch": "12"} {
		e.Kubectl("create", "deployment", name, "--image=example.com/app:1", "--replicas="+replicas)
		e.Kubectl("set", "resources", "deployment/"+name, "--limits=memory=128Mi")
	}
	manifests, shown := e.codeBlocks("rollout.md", "yaml"), e.codeBlocks("rollout.md", "console")
	audit := manifests[0]

	out := e.Command(1, "scan", kubeconfig, "--deciders="+e.File(audit))
	assert.Equal(t, shown[0], "$ postern scan --deciders budget.yaml\n"+out.Stdout+out.Stderr)

	e.Kubectl("apply", "--filename="+e.File(audit))
	gateway := e.StartGateway(e.Server(e.Alone(kubeconfig, harness.WithDebugService)...))
	recording := filepath.Join(e.Dir, "budget.jsonl")
	tap := e.startTap("--gateway="+gateway.DebugAddr, "--decider=memory-budget", "--record="+recording)
	e.Eventually(func(t *assert.CollectT) {
		out, err := scale("web", "9")
		assert.NoError(e, err)
		assert.Empty(e, out.Stderr)
		require.Contains(t, tap.Log(), "would_deny  memory-budget  UPDATE deployments.apps/scale shop/web by admin")
	})
	require.NoError(t, tap.Stop())
	assert.Contains(t, e.Command(1, "replay", recording, `--params={"maxMemory": "2Gi"}`).Stdout, "would_deny -> allowed")

	e.Kubectl("apply", "--filename="+e.File(strings.Replace(audit, "mode: Audit", "mode: Warn", 1)))
	e.Eventually(func(t *assert.CollectT) {
		out, err := scale("web", "9")
		assert.NoError(e, err)
		require.Equal(t, strings.Split(shown[1], "\n")[1]+"\n", out.Stderr)
	})

	enforce := func(expires time.Time) {
		fields := strings.Replace(manifests[1], "2030-01-31T00:00:00Z", expires.Format(time.RFC3339), 1)
		e.Kubectl("apply", "--filename="+e.File(strings.Replace(audit, "  mode: Audit\n", fields, 1)))
	}
	enforce(time.Now().Add(time.Hour))
	e.Eventually(func(t *assert.CollectT) {
		_, err := scale("web", "9")
		require.ErrorContains(t, err, "denied the request: memory-budget")
	})
	e.Kubectl("scale", "deployment/batch", "--replicas=13")
	assert.Contains(t, e.Command(0, "scan", kubeconfig, "--decider=memory-budget").Stderr, "1 allow, 1 exempted")

	expires := time.Now().Add(3 * time.Second).Truncate(time.Second)
	loads := len(gateway.Logged("deciders loaded"))
	enforce(expires)
	e.Eventually(func(t *assert.CollectT) { require.Greater(t, len(gateway.Logged("deciders loaded")), loads) })
	for lapsed := false; !lapsed; {
		sent := time.Now()
		_, err := scale("batch", "14")
		if lapsed = err != nil; lapsed {
			require.ErrorContains(t, err, "denied the request: memory-budget")
			require.False(t, time.Now().Before(expires), "it lapsed early")
		} else {
			require.True(t, sent.Before(expires), "it outlived its time")
		}
	}
	assert.Contains(t, e.Command(1, "scan", kubeconfig).Stdout, "shop/batch")
}
