package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func TestDiffSaysWhereAChangeIs(t *testing.T) {
	const pod = `{"spec":{"containers":[{"image":"a","name":"app"},{"args":["1","2","3","4"],"image":"b","name":"proxy"MORE}]}}`
	assert.Equal(t, []string{
		"  spec:",
		"    containers:",
		"      - name: proxy",
		"        args:",
		`          - "4"`,
		"        image: b",
		"+       tty: true",
	}, Diff(strings.Replace(pod, "MORE", "", 1), strings.Replace(pod, "MORE", `,"tty":true`, 1)))
}

func TestDiffTellsApartWhatLooksAlike(t *testing.T) {
	for before, after := range map[string]string{
		`{"a":9223372036854775806}`: `{"a":9223372036854775807}`,
		`{"a":true}`:                `{"a":"true"}`,
		`{"a":1}`:                   `{"a":"1"}`,
		`{"a":{}}`:                  `{"a":[]}`,
		`[{"a":1},{"b":1}]`:         `[{"a":1,"b":1}]`,
		`{}`:                        `{"a":null}`,
	} {
		assert.NotEmpty(t, Diff(before, after), before)
	}
	assert.Empty(t, Diff(`{"a":"\u003c","b":{ }}`, `{"b":{},"a":"<"}`))
}

func TestTextNeverControlsATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\r\n\u009b\u202e\x7f%s é"
	var out strings.Builder
	p := &Printer{out: &out, coloured: true}
	p.Labelf(Red, hostile, "%s", hostile)
	assert.Equal(t, "\x1b[31ma [2J     %s é\x1b[0ma [2J     %s é\n", out.String())

	line, err := JSONLine(&pb.Subject{Name: hostile})
	require.NoError(t, err)
	assert.Equal(t, `{"name":"a\u001b[2J\r\n\u009b\u202e\u007f%s é"}`+"\n", string(line))
	read := new(pb.Subject)
	require.NoError(t, protojson.Unmarshal(line, read))
	assert.Equal(t, hostile, read.GetName())
}
