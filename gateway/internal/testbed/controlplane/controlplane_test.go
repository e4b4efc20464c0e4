package controlplane_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

func TestDataAndKubeconfigSurviveARestart(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	kubectl := func(args ...string) {
		args = append(args, "--kubeconfig", plane.Kubeconfig, "--cache-dir", t.TempDir())
		out, err := exec.Command(plane.Kubectl, args...).CombinedOutput()
		require.NoError(t, err, string(out))
	}

	kubectl("create", "configmap", "kept")
	plane.APIServer.Kill()
	require.NoError(t, plane.StartAPIServer(t.Context()))
	kubectl("get", "configmap", "kept")
}
