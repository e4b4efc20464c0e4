package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/stock"
)

const (
	examples       = "../../../deploy/examples"
	exampleObjects = "../../../deploy/tests/objects.yaml"
)

type ran struct {
	status         int
	stdout, stderr string
}

func postern(t *testing.T, stdin string, args ...string) ran {
	t.Helper()
	var stdout, stderr strings.Builder
	status := Run(t.Context(), "test", args, strings.NewReader(stdin), &stdout, &stderr)
	return ran{status, stdout.String(), stderr.String()}
}

// ends checks the exit status, and that the output holds each text.
func (r ran) ends(t *testing.T, status int, texts ...string) ran {
	t.Helper()
	require.Equal(t, status, r.status, "%s%s", r.stdout, r.stderr)
	for _, text := range texts {
		require.Contains(t, r.stdout+r.stderr, text)
	}
	return r
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// denier is a Decider that denies what it matches, with more fields of its spec in flow style.
func denier(group, resource, more string) string {
	return fmt.Sprintf(`{apiVersion: postern.dev/v1alpha1, kind: Decider, metadata: {name: denier}, spec: {handler: cel, timeout: 20s,
  params: {validations: [{expression: "false", message: "not today"}]},
  rules: [{apiGroups: [%q], apiVersions: [v1], operations: ["*"], resources: [%q]}], %s}}`, group, resource, more)
}

func manifestOf(apiVersion, kind, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}}\n", apiVersion, kind, metadata)
}

// serveStock runs the stock deciders on loopback.
func serveStock(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = decider.Serve(t.Context(), listener, stock.Handlers()) }()
	return listener.Addr().String()
}

// deadEnd is the address of a socket that nobody listens on.
func deadEnd(t *testing.T) string { return "unix://" + filepath.Join(t.TempDir(), "s") }
