// Command dev runs a local etcd and kube-apiserver with Postern and the example
// Deciders registered, until it is interrupted. Run it with `make dev`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dev:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	root, err := testbed.Root()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "postern-dev-")
	if err != nil {
		return err
	}
	if err := serve(ctx, root, dir); ctx.Err() == nil {
		return fmt.Errorf("%w\nthe logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

// serve runs everything until ctx is done or a process ends, and says why it stopped.
func serve(ctx context.Context, root, dir string) error {
	fmt.Println("Starting etcd, kube-apiserver and Postern...")
	plane, err := controlplane.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer plane.Stop()
	seed := exec.CommandContext(ctx, plane.Kubectl, "create", "--filename="+filepath.Join(root, "gateway", "dev", "cluster.yaml"),
		"--kubeconfig="+plane.Kubeconfig, "--cache-dir="+filepath.Join(dir, "kubectl"))
	if out, err := seed.CombinedOutput(); err != nil {
		return fmt.Errorf("create the sample objects: %w\n%s", err, out)
	}

	// A process of their own gives grpcurl something to call.
	postern := testbed.Command{Path: filepath.Join(root, "bin", "postern"), LogDir: dir}
	stock, stockAddr, err := testbed.StartStock(ctx, postern)
	if err != nil {
		return err
	}
	defer stock.Kill()

	// A copy, so that experiments leave the checkout alone.
	deciders := filepath.Join(dir, "deciders")
	if err := os.CopyFS(deciders, os.DirFS(filepath.Join(root, "deploy", "examples"))); err != nil {
		return err
	}
	addr, err := testbed.FreeAddr()
	if err != nil {
		return err
	}
	postern.Args = []string{
		"--kubeconfig=" + plane.Kubeconfig, "--deciders=" + deciders, "--stock-endpoint=" + stockAddr,
		"--listen=" + addr, "--url=https://" + addr,
	}
	gateway, err := testbed.StartGateway(ctx, postern)
	if err != nil {
		return err
	}
	defer gateway.Kill()

	if err := printGuide(plane, gateway, stockAddr, deciders); err != nil {
		return err
	}
	ended := errors.New("ended unexpectedly")
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-gateway.Exited():
		return gateway.Failure(ended)
	case <-stock.Exited():
		return stock.Failure(ended)
	case <-plane.APIServer.Exited():
		return plane.APIServer.Failure(ended)
	}
}
