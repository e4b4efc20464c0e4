package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

const withDebugService = "--debug-listen=127.0.0.1:0"

// command runs postern, against the shared cluster if it needs one.
func (e *env) command(args ...string) (out output, status int) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.t.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, postern, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), kubectlEnv()...), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(e.t, err)
	}
	return output{stdout.String(), stderr.String()}, cmd.ProcessState.ExitCode()
}

// commandEnds is command when the exit status is known.
func (e *env) commandEnds(status int, args ...string) output {
	e.t.Helper()
	out, actual := e.command(args...)
	require.Equal(e.t, status, actual, "postern %s\n%s%s", args, out.stdout, out.stderr)
	return out
}

// startTap returns once the gateways report to the tap.
func (e *env) startTap(args ...string) *testbed.Process {
	e.t.Helper()
	tap, err := testbed.Start(testbed.Command{Path: postern, Args: append([]string{"tap"}, args...), LogDir: e.dir})
	require.NoError(e.t, err)
	e.t.Cleanup(tap.Kill)
	e.awaitOutput(tap, "Tapping")
	return tap
}

func (e *env) awaitOutput(p *testbed.Process, text string) {
	e.t.Helper()
	require.NoError(e.t, p.WaitUntil(e.t.Context(), func(context.Context) error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("it has not printed " + text)
		}
		return nil
	}))
}

// startOffline runs a gateway that has no cluster.
func (e *env) startOffline(deciders, objects string, flags ...string) *testbed.Gateway {
	e.t.Helper()
	gateway, err := testbed.StartGateway(e.t.Context(), testbed.Command{
		Path: postern, LogDir: e.dir, Args: append([]string{"--deciders=" + deciders, "--objects=" + objects, withDebugService}, flags...),
	})
	require.NoError(e.t, err)
	e.t.Cleanup(gateway.Kill)
	return gateway
}
