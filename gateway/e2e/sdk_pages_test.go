package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed/sdks"
)

func TestEachSDKAnswersThePagesGrpcurlCommands(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		term := newTerminal(t)
		term.address = startExample(t, language, "eviction").Addr
		for _, page := range []string{"quickstart.md", "protocol.md", "write-a-decider.md", "python.md", "typescript.md"} {
			var ran int
			for _, f := range fencesOf(t, docsPage(page)) {
				if !strings.Contains(f.code, "grpcurl ") {
					continue
				}
				ran++
				out := term.run(f.code)
				assertShows(t, f, out)
				if strings.Contains(f.code, "/Decide") {
					verdict := map[bool]string{true: `"deny"`, false: `"allow"`}[strings.Contains(f.code, "primary")]
					assert.Contains(t, out, verdict, f.code)
				}
			}
			assert.NotZero(t, ran, page)
		}
	})
}

func TestThePagesCodeComesFromTheTestedExamples(t *testing.T) {
	t.Parallel()
	indentation := regexp.MustCompile(`(?m)^ +`)
	for language, extension := range map[string]string{"python": "py", "typescript": "ts"} {
		files, err := filepath.Glob(filepath.Join(suite.Root, "clients", language, "examples", "*."+extension))
		require.NoError(t, err)
		var examples []byte
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			examples = append(examples, indentation.ReplaceAll(text, nil)...)
		}
		for _, f := range fencesOf(t, docsPage(language+".md")) {
			if f.language != "sh" {
				assert.True(t, strings.Contains(string(examples), indentation.ReplaceAllString(f.code, "")), "no example has:\n%s", f.code)
			}
		}
	}
}

func TestTheDeciderFromTheBareProtoConforms(t *testing.T) {
	t.Parallel()
	term := newTerminal(t, "CHECKOUT="+suite.Root, pathWith(filepath.Dir(suite.Postern), filepath.Dir(sdks.Python(suite.Root))))
	fences := fencesOf(t, docsPage("protocol.md"), "Write a decider from the bare proto")
	require.Len(t, fences, 4)
	generate, program, serve, check := fences[0], fences[1], fences[2], fences[3]

	term.run(generate.code)
	term.run("cat > bare.py <<'EOF'\n" + program.code + "EOF")
	term.serve(serve.code)

	assertShows(t, check, term.run(check.code))
	_, err := term.try("postern conformance " + pageAddress)
	assert.EqualError(t, err, "exit status 1", "it has none of an SDK's handlers")
}

func pathWith(dirs ...string) string {
	return "PATH=" + strings.Join(append(dirs, os.Getenv("PATH")), string(os.PathListSeparator))
}
