// Command demo shows five problems of admission webhooks and what Postern does
// about each. It sends recorded reviews to bin/postern, with no cluster, and
// fails if an answer is not the expected one. Run it with `make demo`.
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/internal/testbed"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, err := testbed.Root()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "postern-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	listener, err := decider.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	ledger := make(chan string, 16)
	go func() {
		if err := decider.Serve(ctx, listener, decider.Handlers{"inventory": inventory(ledger)}); err != nil {
			fmt.Fprintln(os.Stderr, "demo: inventory:", err)
		}
	}()

	if err := copyDeciders(root, dir, listener.Addr().String()); err != nil {
		return err
	}
	gateway, err := testbed.StartGateway(ctx, testbed.Command{Path: filepath.Join(root, "bin", "postern"), LogDir: dir, Args: []string{
		"--deciders=" + filepath.Join(dir, "deciders"), "--objects=" + filepath.Join(root, "gateway", "demo", "cluster.yaml"),
	}})
	if err != nil {
		return err
	}
	defer gateway.Kill()

	p := player{gateway: gateway, reviews: filepath.Join(root, "gateway", "testdata", "reviews"), ledger: ledger}
	if err := p.play(ctx, problems()); err != nil {
		return gateway.Failure(err)
	}
	return nil
}

// copyDeciders gathers the demo's manifests in dir/deciders.
func copyDeciders(root, dir, inventoryAddr string) error {
	dir = filepath.Join(dir, "deciders")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for _, path := range []string{
		"deploy/examples/eviction-guard.yaml",
		"deploy/examples/field-guard.yaml",
		"deploy/examples/pod-identity.yaml",
		"gateway/demo/deciders.yaml",
	} {
		text, err := os.ReadFile(filepath.Join(root, path))
		if err != nil {
			return err
		}
		text = bytes.ReplaceAll(text, []byte("INVENTORY_ADDRESS"), []byte(inventoryAddr))
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(path)), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}
