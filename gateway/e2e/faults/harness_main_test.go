// Package faults_test tries to break the gateway as production will: with deciders,
// API servers and callers that misbehave, with overload, and with SIGKILL.
//
// The tests are small by default, and full size under POSTERN_SOAK=1. They read
// /proc, so they need Linux.
package faults_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

// What all tests share. TestMain sets it, and nothing changes it afterwards.
var (
	root    string // the checkout
	postern string // the binary under test
	runDir  string // data and logs, kept if a test fails
	shared  *controlplane.ControlPlane
	chart   chartValues
)

func TestMain(m *testing.M) {
	if os.Getenv(asDeciderVariable) != "" {
		decider.Main(teamHandlers())
	} else if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// Most of the tests wait for timers, so the number of cores is the wrong default.
	if err := flag.Set("test.parallel", "32"); err != nil {
		return err
	}
	if root, err = testbed.Root(); err != nil {
		return err
	}
	if out, err := exec.Command("make", "-C", root, "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	postern = filepath.Join(root, "bin", "postern")
	if chart, err = readChart(); err != nil {
		return err
	}
	if runDir, err = os.MkdirTemp("", "postern-faults-"); err != nil {
		return err
	}
	if shared, err = controlplane.Start(context.Background(), runDir); err != nil {
		return err
	}
	failed := m.Run() != 0
	shared.Stop()
	if failed {
		return fmt.Errorf("the logs are in %s", runDir)
	}
	return os.RemoveAll(runDir)
}

func soaking() bool { return os.Getenv("POSTERN_SOAK") == "1" }

// sized picks the value for `make test` or the one for `make soak`.
func sized[T any](quick, full T) T {
	if soaking() {
		return full
	}
	return quick
}

// random returns one of the seed's independent sequences.
func random(t *testing.T, sequence int) *rand.Rand {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("POSTERN_SOAK_SEED"), "1"), 10, 64)
	require.NoError(t, err, "POSTERN_SOAK_SEED")
	return rand.New(rand.NewPCG(seed, uint64(sequence)))
}
