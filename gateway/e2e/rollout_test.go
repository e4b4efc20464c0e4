package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

// The page's manifests, on a cluster of their own: its gateway follows every Decider there.
func TestThePolicyOfTheRolloutPageGoesFromScanToEnforce(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	own, err := controlplane.Start(t.Context(), e.dir)
	require.NoError(t, err)
	t.Cleanup(own.Stop)
	kubeconfig := "--kubeconfig=" + own.Kubeconfig
	try := func(args ...string) (output, error) {
		return runKubectl(t.Context(), append([]string{kubeconfig, "--namespace=shop"}, args...)...)
	}
	must := func(args ...string) {
		_, err := try(args...)
		require.NoError(t, err)
	}
	scale := func(name, replicas string) (output, error) {
		return try("scale", "deployment/"+name, "--replicas="+replicas, "--dry-run=server")
	}
	definition := "--filename=" + filepath.Join(root, "deploy", "charts", "postern", "files", "postern.dev_deciders.yaml")
	must("create", definition)
	must("wait", "--for=condition=Established", definition)
	must("create", "namespace", "shop")
	for name, replicas := range map[string]string{"web": "2", "batch": "12"} {
		must("create", "deployment", name, "--image=example.com/app:1", "--replicas="+replicas)
		must("set", "resources", "deployment/"+name, "--limits=memory=128Mi")
	}
	manifests, shown := codeBlocks(t, "rollout.md", "yaml"), codeBlocks(t, "rollout.md", "console")
	audit := manifests[0]

	out := e.commandEnds(1, "scan", kubeconfig, "--deciders="+e.file(audit))
	assert.Equal(t, shown[0], "$ postern scan --deciders budget.yaml\n"+out.stdout+out.stderr)

	must("apply", "--filename="+e.file(audit))
	addr, err := testbed.FreeAddr()
	require.NoError(t, err)
	gateway, err := testbed.StartGateway(t.Context(), testbed.Command{Path: postern, LogDir: e.dir, Args: []string{kubeconfig, "--listen=" + addr, "--url=https://" + addr, withDebugService}})
	require.NoError(t, err)
	t.Cleanup(gateway.Kill)
	recording := filepath.Join(e.dir, "budget.jsonl")
	tap := e.startTap("--gateway="+gateway.DebugAddr, "--decider=memory-budget", "--record="+recording)
	e.eventually(func(t *assert.CollectT) {
		out, err := scale("web", "9")
		assert.NoError(e.t, err)
		assert.Empty(e.t, out.stderr)
		require.Contains(t, tap.Log(), "would_deny  memory-budget  UPDATE deployments.apps/scale shop/web by admin")
	})
	require.NoError(t, tap.Stop())
	assert.Contains(t, e.commandEnds(1, "replay", recording, `--params={"maxMemory": "2Gi"}`).stdout, "would_deny -> allowed")

	must("apply", "--filename="+e.file(strings.Replace(audit, "mode: Audit", "mode: Warn", 1)))
	e.eventually(func(t *assert.CollectT) {
		out, err := scale("web", "9")
		assert.NoError(e.t, err)
		require.Equal(t, strings.Split(shown[1], "\n")[1]+"\n", out.stderr)
	})

	enforce := func(expires time.Time) {
		fields := strings.Replace(manifests[1], "2030-01-31T00:00:00Z", expires.Format(time.RFC3339), 1)
		must("apply", "--filename="+e.file(strings.Replace(audit, "  mode: Audit\n", fields, 1)))
	}
	enforce(time.Now().Add(time.Hour))
	e.eventually(func(t *assert.CollectT) {
		_, err := scale("web", "9")
		require.ErrorContains(t, err, "denied the request: memory-budget")
	})
	must("scale", "deployment/batch", "--replicas=13")
	assert.Contains(t, e.commandEnds(0, "scan", kubeconfig, "--decider=memory-budget").stderr, "1 allow, 1 exempted")

	expires := time.Now().Add(3 * time.Second).Truncate(time.Second)
	loads := len(gateway.Logged("deciders loaded"))
	enforce(expires)
	e.eventually(func(t *assert.CollectT) { require.Greater(t, len(gateway.Logged("deciders loaded")), loads) })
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
	assert.Contains(t, e.commandEnds(1, "scan", kubeconfig).stdout, "shop/batch")
}
