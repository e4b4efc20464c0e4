package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

// What all tests share. TestMain sets it, and nothing changes it afterwards.
var (
	root    string // the checkout
	postern string // the binary under test
	runDir  string // data and logs, kept if a test fails
	plane   *controlplane.ControlPlane
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if root, err = testbed.Root(); err != nil {
		return err
	}
	// A plain `go test` must not try yesterday's binary.
	if out, err := exec.Command("make", "-C", root, "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	postern = filepath.Join(root, "bin", "postern")

	if runDir, err = os.MkdirTemp("", "postern-e2e-"); err != nil {
		return err
	}
	if plane, err = controlplane.Start(context.Background(), runDir); err != nil {
		return err
	}
	err = installWidgets()
	if err == nil && m.Run() != 0 {
		err = fmt.Errorf("the logs are in %s", runDir)
	}
	plane.Stop()
	if err != nil {
		return err
	}
	return os.RemoveAll(runDir)
}

func installWidgets() error {
	ctx := context.Background()
	if _, err := runKubectl(ctx, "create", "--filename=testdata/widgets.yaml"); err != nil {
		return err
	}
	return plane.APIServer.WaitUntil(ctx, func(ctx context.Context) error {
		_, err := runKubectl(ctx, "get", "widgets")
		return err
	})
}
