package checks

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/postern-dev/postern/"

// list returns a field of the packages that match a pattern, with the project's own
// named from its root.
func list(t *testing.T, field, pattern string) []string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .`+field+` "\n"}}`, module+pattern).CombinedOutput()
	require.NoError(t, err, "%s", out)
	packages := strings.Fields(strings.ReplaceAll(string(out), module, ""))
	require.NotEmpty(t, packages)
	return packages
}

func assertNone(t *testing.T, field, pattern string, forbidden ...string) {
	t.Helper()
	for _, imported := range list(t, field, pattern) {
		within := func(prefix string) bool { return imported == prefix || strings.HasPrefix(imported, prefix+"/") }
		assert.False(t, slices.ContainsFunc(forbidden, within), "%s depends on %s", pattern, imported)
	}
}

func TestImportsPointFromTheEdgesToThePipelineToTheProtocol(t *testing.T) {
	assertNone(t, "Deps", "proto/...", "gateway", "decider", "clients", "k8s.io")
	assertNone(t, "Deps", "decider/...", "gateway")
	assertNone(t, "Deps", "decider", "k8s.io/client-go", "k8s.io/apiserver", "github.com/google/cel-go")
	assertNone(t, "Imports", "decider/...", "k8s.io/client-go")

	core := []string{"gateway/internal/admit", "gateway/internal/match", "gateway/internal/subresource"}
	for _, name := range core {
		assertNone(t, "Imports", name, "net/http", "google.golang.org/grpc", "k8s.io/client-go", "github.com/valyala/fasthttp")
		for _, imported := range list(t, "Deps", name) {
			if strings.HasPrefix(imported, "gateway/internal/") {
				assert.Contains(t, core, imported, "%s depends on an edge", name)
			}
		}
	}
}

func TestBinaryHoldsNoTestCode(t *testing.T) {
	assertNone(t, "Deps", "gateway/cmd/postern", "sigs.k8s.io/controller-runtime", "gateway/internal/testbed", "github.com/stretchr/testify")
}
