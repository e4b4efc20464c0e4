package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// pageAddress is where deciders listen in the manual. Tests swap it for a free port.
const pageAddress = "127.0.0.1:9000"

// fence is a block of code on a page.
type fence struct {
	heading, language, code string
	// shows is the block of text that follows it: part of its output.
	shows string
}

var headingOrFence = regexp.MustCompile("(?ms)^#+ ([^\n]+)$|^```(\\w*)\n(.*?)^```$")

// fencesOf returns a page's code, or only that under some headings.
func fencesOf(t *testing.T, page string, headings ...string) (fences []fence) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	var heading string
	for _, found := range headingOrFence.FindAllStringSubmatch(string(text), -1) {
		switch {
		case found[1] != "":
			heading = found[1]
		case headings != nil && !slices.Contains(headings, heading):
		case found[2] == "text" && fences != nil:
			fences[len(fences)-1].shows = found[3]
		default:
			fences = append(fences, fence{heading: heading, language: found[2], code: found[3]})
		}
	}
	require.NotEmpty(t, fences, "%s %s", page, headings)
	return fences
}

func docsPage(name string) string { return filepath.Join(suite.Root, "docs", name) }

// terminal is where a reader types a page's commands.
type terminal struct {
	t *testing.T
	// address stands for pageAddress.
	address string
	env     []string
	// history holds the commands whose effect lasts: cd and export.
	history string
}

func newTerminal(t *testing.T, env ...string) *terminal {
	address, err := testbed.FreeAddr()
	require.NoError(t, err)
	term := &terminal{t: t, address: address, env: env}
	term.cd(t.TempDir())
	return term
}

func (term *terminal) cd(dir string) { term.history += "cd '" + dir + "'\n" }

func (term *terminal) script(code string) string {
	return term.history + strings.ReplaceAll(code, pageAddress, term.address)
}

func (term *terminal) try(code string) (string, error) {
	ctx, cancel := context.WithTimeout(term.t.Context(), 10*time.Minute) // it may have to compile
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", term.script(code))
	shell.Env, shell.WaitDelay = append(os.Environ(), term.env...), time.Second
	out, err := shell.CombinedOutput()
	return string(out), err
}

// run runs commands that must all succeed.
func (term *terminal) run(code string) string {
	term.t.Helper()
	out, err := term.try("set -e\n" + code)
	require.NoError(term.t, err, "%s\n%s", code, out)
	for line := range strings.Lines(code) {
		if strings.HasPrefix(line, "cd ") || strings.HasPrefix(line, "export ") {
			term.history += strings.TrimSpace(line) + "\n"
		}
	}
	return out
}

// start runs one command in the background.
func (term *terminal) start(code string) *testbed.Process {
	term.t.Helper()
	process, err := testbed.Start(testbed.Command{
		Path: "bash", Args: []string{"-c", term.script("exec " + strings.TrimSuffix(code, "&\n"))}, LogDir: suite.Logs,
		Env: append(slices.Clone(term.env), "POSTERN_LISTEN="+term.address),
	})
	require.NoError(term.t, err)
	term.t.Cleanup(func() { _ = process.Stop() }) // not every program exits with 0 on SIGTERM
	return process
}

// serve starts a decider and waits until it listens.
func (term *terminal) serve(code string) *testbed.Process {
	term.t.Helper()
	process := term.start(code)
	require.NoError(term.t, process.WaitUntil(term.t.Context(), testbed.Listening(term.address)))
	return process
}

func assertShows(t assert.TestingT, f fence, out string) {
	for line := range strings.Lines(f.shows) {
		assert.Contains(t, out, strings.TrimSpace(line), f.code)
	}
}
