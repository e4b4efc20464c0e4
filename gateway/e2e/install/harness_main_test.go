// Package install_test runs Postern as the chart installs it.
//
// Each test has a real API server of its own, since a cluster has one gateway. It
// installs the chart with Helm and then stands in for what that server lacks: the
// kubelet, kube-proxy and the controllers. The gateway runs as processes, with the
// Deployment's settings and the ServiceAccount's token.
package install_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// What all tests share. TestMain sets it, and nothing changes it afterwards.
var (
	root    string // the checkout
	postern string // the binary under test
)

func TestMain(m *testing.M) {
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func prepare() (err error) {
	// The tests mostly wait for timers, so the number of cores is the wrong default.
	if err := flag.Set("test.parallel", "4"); err != nil {
		return err
	}
	if root, err = testbed.Root(); err != nil {
		return err
	}
	postern = filepath.Join(root, "bin", "postern")
	if os.Getenv(isolatedVariable) != "" {
		return nil // the parent has built it
	}
	if out, err := exec.Command("make", "-C", root, "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	return nil
}
