package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

func TestTheDemoGetsItsExpectedAnswers(t *testing.T) {
	t.Parallel()

	out, err := exec.CommandContext(t.Context(), "go", "run", "../demo").CombinedOutput()

	require.NoError(t, err, string(out))
	assert.Contains(t, string(out), "5. Field guard")
}

// Runs on a control plane of its own: the one that `make dev` starts.
func TestTheCommandsThatDevPrintsWork(t *testing.T) {
	t.Parallel()
	dir, scratch := t.TempDir(), t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../dev").CombinedOutput()
	require.NoError(t, err, string(out))
	dev, err := testbed.Start(testbed.Command{Path: filepath.Join(dir, "dev"), Env: []string{"TMPDIR=" + scratch}, LogDir: runDir})
	require.NoError(t, err)
	t.Cleanup(dev.Kill)
	require.NoError(t, dev.WaitUntil(t.Context(), func(context.Context) error {
		if !strings.Contains(dev.Log(), "Ctrl-C") {
			return errors.New("it has not printed its guide")
		}
		return nil
	}))

	var exports string
	var commands []string
	for line := range strings.Lines(dev.Log()) {
		if strings.HasPrefix(line, "  export ") {
			exports += line
		} else if strings.HasPrefix(line, "  ") {
			commands = append(commands, line)
		}
	}
	wants := []string{
		"denied the request: protect-databases", "annotated", "drained",
		"scaled", "denied the request: memory-budget",
		"AWS_ROLE_ARN",
		"labeled", "denied the request: aws-node-labels",
		"rpc Decide", `"deny"`,
	}
	require.Len(t, commands, len(wants))
	for i, command := range commands {
		shell := exec.CommandContext(t.Context(), "sh", "-c", exports+command)
		shell.Env = append(os.Environ(), kubectlEnv()...)
		out, err := shell.CombinedOutput()
		assert.Contains(t, string(out), wants[i], command)
		assert.Equal(t, strings.HasPrefix(wants[i], "denied"), err != nil, "%s\n%s", command, out)
	}

	require.NoError(t, dev.Stop())
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}
