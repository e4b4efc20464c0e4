package e2e

import (
	"os"
	"os/exec"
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
	e, scratch := newEnv(t), t.TempDir()
	e.Sh("go build -o '" + e.Path("dev") + "' ./gateway/dev")
	dev := e.Start(testbed.Command{Path: e.Path("dev"), Env: []string{"TMPDIR=" + scratch}})
	e.AwaitOutput(dev, "Ctrl-C")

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
		out, err := e.Try("sh", "-c", exports+command)
		assert.Contains(t, out.Stdout+out.Stderr, wants[i], command)
		assert.Equal(t, strings.HasPrefix(wants[i], "denied"), err != nil, "%s\n%v", command, out)
	}

	require.NoError(t, dev.Stop())
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}
