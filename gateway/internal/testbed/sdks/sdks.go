// Package sdks runs each SDK's example servers as child processes.
package sdks

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// Languages lists the SDKs.
func Languages() []string { return []string{"go", "python", "typescript"} }

// Build readies the checkout at root for Command.
func Build(root string) error {
	if out, err := exec.Command("make", "-C", root, "sdks").CombinedOutput(); err != nil {
		return fmt.Errorf("make sdks: %w\n%s", err, out)
	}
	return nil
}

// Python returns the interpreter that has the Python SDK's dependencies.
func Python(root string) string { return filepath.Join(root, ".cache", "python", "bin", "python") }

// Command runs an example: "conformance", "eviction" or "budget". It listens on
// a free loopback port unless args say otherwise.
func Command(root, language, example, logDir string, args ...string) testbed.Command {
	c := testbed.Command{LogDir: logDir, Env: []string{"POSTERN_LISTEN=127.0.0.1:0"}}
	switch language {
	case "go":
		c.Path = filepath.Join(root, ".cache", "examples", example)
	case "python":
		c.Path, c.Args = Python(root), []string{filepath.Join(root, "clients", "python", "examples", example+".py")}
		c.Env = append(c.Env, "PYTHONPATH="+filepath.Join(root, "clients", "python", "src"))
	case "typescript":
		c.Path, c.Args = "node", []string{filepath.Join(root, "clients", "typescript", "dist", "examples", "serve-"+example+".js")}
	}
	c.Args = append(c.Args, args...)
	return c
}

// Server is a running decider.
type Server struct {
	*testbed.Process
	// DebugAddr is empty unless --debug-listen was given.
	Addr, DebugAddr string
}

var listening = regexp.MustCompile(`listening address=(\S+) .*?(?:debug=(\S+))?\n`)

// Start runs a decider and waits until it listens.
func Start(ctx context.Context, c testbed.Command) (*Server, error) {
	process, err := testbed.Start(c)
	if err != nil {
		return nil, err
	}
	s := &Server{Process: process}
	err = s.WaitUntil(ctx, func(context.Context) error {
		found := listening.FindStringSubmatch(s.Log())
		if found == nil {
			return errors.New(`it has not logged "listening"`)
		}
		s.Addr, s.DebugAddr = found[1], found[2]
		return nil
	})
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}
