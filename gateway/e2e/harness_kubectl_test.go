package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// output is what kubectl printed. Warnings and refusals are in stderr.
type output struct{ stdout, stderr string }

// kubectl runs a command that must succeed, in the env's namespace.
func (e *env) kubectl(args ...string) output {
	e.t.Helper()
	out, err := runKubectl(e.t.Context(), e.inNamespace(args)...)
	require.NoError(e.t, err)
	return out
}

// kubectlRefused runs a command that a webhook must refuse, and returns its stderr.
func (e *env) kubectlRefused(args ...string) string {
	e.t.Helper()
	out, err := runKubectl(e.t.Context(), e.inNamespace(args)...)
	require.Error(e.t, err, "kubectl %s succeeded:\n%s%s", args, out.stdout, out.stderr)
	require.Contains(e.t, out.stderr, "denied the request")
	return out.stderr
}

// startKubectl runs a command in the background.
func (e *env) startKubectl(args ...string) *testbed.Process {
	e.t.Helper()
	process, err := testbed.Start(testbed.Command{Path: plane.Kubectl, Args: e.inNamespace(args), Env: kubectlEnv(), LogDir: e.dir})
	require.NoError(e.t, err)
	e.t.Cleanup(process.Kill)
	return process
}

// file saves a manifest and returns its path, for kubectl's --filename.
func (e *env) file(manifest string) string {
	e.t.Helper()
	path := filepath.Join(e.dir, uniqueName()+".yaml")
	require.NoError(e.t, os.WriteFile(path, []byte(manifest), 0o600))
	return path
}

func (e *env) inNamespace(args []string) []string {
	return append([]string{"--namespace=" + e.name}, args...)
}

func runKubectl(ctx context.Context, args ...string) (output, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, plane.Kubectl, args...)
	cmd.Env = append(os.Environ(), kubectlEnv()...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return output{stdout.String(), stderr.String()}, err
}

// kubectlEnv keeps kubectl away from the developer's clusters and preferences.
func kubectlEnv() []string {
	return []string{"KUBECONFIG=" + plane.Kubeconfig, "KUBECACHEDIR=" + filepath.Join(runDir, "kubectl"), "KUBERC=off"}
}
