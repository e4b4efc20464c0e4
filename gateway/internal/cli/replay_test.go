package cli

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/tools/render"
	"github.com/postern-dev/postern/gateway/internal/tools/tap"
)

// storedRecording was made by postern tap. Users keep such files, so it must never be
// regenerated to make a test pass.
const storedRecording = "testdata/recording-1.jsonl"

func recordedLines(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(storedRecording)
	require.NoError(t, err)
	return string(text)
}

func TestVersionOneRecordingsAreStillReadAndWrittenAlike(t *testing.T) {
	var rewritten bytes.Buffer
	for line, err := range tap.Read(strings.NewReader(recordedLines(t))) {
		require.NoError(t, err)
		render.New(&rewritten).JSON(line.TapResponse)
	}
	assert.Equal(t, recordedLines(t), rewritten.String())

	postern(t, "", "replay", storedRecording).ends(t, 0, "Replayed 5 decisions: 0 changed.")
	postern(t, "", "replay", storedRecording, "--deciders", examples).ends(t, 0, "Left out 1: no-secrets is not among the --deciders.")
	postern(t, "", "replay", storedRecording, "--endpoint", serveStock(t)).ends(t, 0, "Replayed 5 decisions: 0 changed.")
	postern(t, "", "replay", storedRecording, "--decider=memory-budget", "--params=maxReplicas: 4").ends(t, 1, "allowed -> denied  memory-budget")
}

func TestReplayOfARecordingAsItMayArrive(t *testing.T) {
	lines := recordedLines(t)
	for name, c := range map[string]struct {
		input, flags string
		status       int
		says         string
	}{
		"from Windows":    {"\uFEFF" + strings.ReplaceAll(lines, "\n", "\r\n\r\n"), "", 0, "Replayed 5"},
		"a later field":   {strings.ReplaceAll(lines, `{"version":1,`, `{"version":1,"later":true,`), "", 0, "Replayed 5"},
		"with drops":      {lines + `{"version":1,"dropped":7}`, "", 0, "The tap had dropped 7."},
		"cut in a rune":   {lines + "{\"version\":1,\"spec\":\"\xc3", "", 0, "cut off in line 6"},
		"broken within":   {`{"version":1,"de` + "\n" + lines, "", 2, "standard input: line 1: "},
		"a later version": {`{"version":2,"decision":[]}`, "", 2, "has version 2"},
		"something else":  {`{"kind":"Pod"}`, "", 2, "not a line that postern tap records"},
		"edited badly":    {strings.Replace(lines, `"object":"{`, `"object":"{{`, 1), "", 2, "line 1: object: "},
		"empty":           {"", "", 2, "no decision that can be replayed"},
		"misspelt name":   {lines, "--decider=memory-budget,evictions", 2, `named "evictions"`},
		"whose params":    {lines, "--params={} --endpoint=" + deadEnd(t), 2, "choose with --decider"},
		"wrong params":    {lines, `--params={"maxMem":1} --decider=memory-budget`, 2, "maxMem"},
		"nobody there":    {lines, "--endpoint=" + deadEnd(t), 2, "5 decisions failed"},
		"names an address": {strings.ReplaceAll(lines, `"spec":"{`, `"spec":"{\"endpoint\":{\"address\":\"`+deadEnd(t)+`\"},`),
			"", 2, "say where it runs now with --endpoint"},
	} {
		t.Run(name, func(t *testing.T) {
			postern(t, c.input, append([]string{"replay", "-"}, strings.Fields(c.flags)...)...).ends(t, c.status, c.says)
		})
	}
}
