package e2e

import (
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/tools/debug"
)

// codeBlocks returns the fenced blocks of one language in a page of the manual.
func (e *env) codeBlocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(e.Read("docs/"+page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func exampleFiles() (deciders, objects string) {
	return filepath.Join(suite.Root, "deploy", "examples"), filepath.Join(suite.Root, "deploy", "tests", "objects.yaml")
}

// A block that ends in a comment must print that comment's text.
func TestTheDebuggingPagesCommandsWork(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	stockAddr := e.FreeAddr()
	stock := e.StartListener(stockAddr, e.Server("stock"))
	deciders, objects := exampleFiles()
	gateway := e.startOffline(deciders, objects, "--stock-endpoint="+stockAddr)
	ports := strings.NewReplacer(debug.DefaultAddress, gateway.DebugAddr, "127.0.0.1:9000", stockAddr)

	ran := 0
	for _, block := range e.codeBlocks("debugging.md", "sh") {
		script, expected, checked := strings.Cut(block, "\n# ")
		require.True(t, checked || !strings.Contains(block, "grpcurl"), "this does not say what it prints:\n%s", block)
		if !checked {
			continue
		}
		assert.Contains(t, e.Sh("exec 2>&1\n"+ports.Replace(script)), strings.TrimSpace(expected), script)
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

	gateway := e.Start(e.Server(serve...))
	e.AwaitOutput(gateway, `"msg":"ready"`)
	assert.Contains(t, gateway.Log(), `"msg":"going on without a listener","flag":"debug-listen"`)

	assert.Contains(t, e.Command(2, append(serve, "--debug-listen="+debug.DefaultAddress)...).Stderr, "address already in use")
}
