package testbed_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

func TestAnEarlyExitEndsTheWaitAndShowsTheLog(t *testing.T) {
	process, err := testbed.Start(testbed.Command{Path: "sh", Args: []string{"-c", "echo no such flag >&2; exit 3"}, LogDir: t.TempDir()})
	require.NoError(t, err)

	err = process.WaitUntil(t.Context(), func(context.Context) error { return errors.New("not ready") })

	require.ErrorContains(t, err, "exit status 3: not ready")
	require.ErrorContains(t, err, "no such flag")
	require.Error(t, process.Stop())
}

func TestAChildDiesWithItsParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a process to its parent")
	}
	// The test binary runs itself as the parent.
	if dir := os.Getenv("TESTBED_PARENT"); dir != "" {
		child, err := testbed.Start(testbed.Command{Path: "sleep", Args: []string{"300"}, LogDir: dir})
		require.NoError(t, err)
		fmt.Println(child.PID())
		<-child.Exited()
		return
	}
	dir := t.TempDir()
	parent, err := testbed.Start(testbed.Command{Path: os.Args[0], Args: []string{"-test.run=" + t.Name()}, Env: []string{"TESTBED_PARENT=" + dir}, LogDir: dir})
	require.NoError(t, err)
	t.Cleanup(parent.Kill)
	var pid int
	require.NoError(t, parent.WaitUntil(t.Context(), func(context.Context) (err error) {
		pid, err = strconv.Atoi(strings.TrimSpace(parent.Log()))
		return err
	}))
	gone := func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ") // Nobody may reap it.
	}
	require.False(t, gone())

	parent.Kill()

	require.Eventually(t, gone, time.Minute, 10*time.Millisecond)
}
