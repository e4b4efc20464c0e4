package e2e

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/debug"
	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// codeBlocks returns the fenced blocks of one language in a page of the manual.
func codeBlocks(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, "docs", page))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func exampleFiles() (deciders, objects string) {
	return filepath.Join(root, "deploy", "examples"), filepath.Join(root, "deploy", "tests", "objects.yaml")
}

// A block that ends in a comment must print that comment's text.
func TestTheDebuggingPagesCommandsWork(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	stock, stockAddr, err := testbed.StartStock(t.Context(), testbed.Command{Path: postern, LogDir: e.dir})
	require.NoError(t, err)
	t.Cleanup(stock.Kill)
	deciders, objects := exampleFiles()
	gateway := e.startOffline(deciders, objects, "--stock-endpoint="+stockAddr)
	ports := strings.NewReplacer(debug.DefaultAddress, gateway.DebugAddr, "127.0.0.1:9000", stockAddr)

	ran := 0
	for _, block := range codeBlocks(t, "debugging.md", "sh") {
		script, expected, checked := strings.Cut(block, "\n# ")
		require.True(t, checked || !strings.Contains(block, "grpcurl"), "this does not say what it prints:\n%s", block)
		if !checked {
			continue
		}
		cmd := exec.CommandContext(t.Context(), "bash", "-o", "pipefail", "-c", ports.Replace(script))
		cmd.Dir, cmd.Env = root, append(os.Environ(), "PATH="+filepath.Dir(postern)+":"+os.Getenv("PATH"))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", script, out)
		assert.Contains(t, string(out), strings.TrimSpace(expected), script)
		ran++
	}
	assert.GreaterOrEqual(t, ran, 7)

	stock.Kill()
	out, err := exec.Command("grpcurl", "-plaintext", gateway.DebugAddr, "postern.v1.GatewayService/ListDeciders").Output()
	require.NoError(t, err)
	assert.NotContains(t, string(out), `"healthy"`)
	assert.Contains(t, field(string(out), "deciders.0.problem"), "cannot be reached")
}

func TestOnlyTheDefaultDebugPortMayBeTaken(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	if holder, err := net.Listen("tcp", debug.DefaultAddress); err == nil {
		t.Cleanup(func() { holder.Close() })
	} else {
		require.True(t, errors.Is(err, syscall.EADDRINUSE), err)
	}
	deciders, objects := exampleFiles()
	serve := []string{"serve", "--deciders=" + deciders, "--objects=" + objects, "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"}

	gateway, err := testbed.Start(testbed.Command{Path: postern, Args: serve, LogDir: e.dir})
	require.NoError(t, err)
	t.Cleanup(gateway.Kill)
	e.awaitOutput(gateway, `"msg":"ready"`)
	assert.Contains(t, gateway.Log(), `"msg":"going on without a listener","flag":"debug-listen"`)

	assert.Contains(t, e.commandEnds(2, append(serve, "--debug-listen="+debug.DefaultAddress)...).stderr, "address already in use")
}
