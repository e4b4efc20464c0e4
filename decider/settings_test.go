package decider_test

import (
	"bufio"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/decider"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_DECIDER") != "" {
		decider.Main(allowAll)
		return
	}
	m.Run()
}

func TestMainServesUntilSIGTERM(t *testing.T) {
	ca, dir := newAuthority(t), t.TempDir()
	ca.fill(t, dir)
	process := exec.CommandContext(t.Context(), os.Args[0], "--listen", "127.0.0.1:0")
	process.Env = append(os.Environ(), "RUN_AS_DECIDER=1",
		"POSTERN_LISTEN=overridden", "POSTERN_TLS_DIR="+dir, "POSTERN_DEBUG_LISTEN=127.0.0.1:0")
	stderr, err := process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())

	var addresses []string
	for lines := bufio.NewScanner(stderr); addresses == nil && lines.Scan(); {
		addresses = regexp.MustCompile(`listening address=(\S+) .*debug=(\S+)`).FindStringSubmatch(lines.Text())
	}
	require.NotNil(t, addresses)
	assert.NoError(t, call(t, addresses[1], ca.gateway(t)))
	assert.Error(t, call(t, addresses[1]))
	assert.NoError(t, call(t, addresses[2]))

	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, process.Wait())
}

func TestBadSettings(t *testing.T) {
	const loopback = "127.0.0.1:0"
	for want, settings := range map[string]decider.Settings{
		`address "9000" is neither`:                    {Listen: "9000"},
		"set --tls-dir, or --plaintext":                {Listen: ":0"},
		"--tls-dir and --plaintext contradict":         {Listen: loopback, TLSDir: t.TempDir(), Plaintext: true},
		"--tls-dir: open ":                             {Listen: loopback, TLSDir: filepath.Join(t.TempDir(), "typo")},
		"--debug-listen: :0 is not a loopback address": {Listen: loopback, Plaintext: true, DebugListen: ":0"},
	} {
		assert.ErrorContains(t, settings.Run(t.Context(), allowAll), want)
	}

	t.Setenv("POSTERN_PLAINTEXT", "maybe")
	assert.EqualError(t, new(decider.Settings).Bind(new(flag.FlagSet)), `POSTERN_PLAINTEXT is "maybe": it must be true or false`)
}
