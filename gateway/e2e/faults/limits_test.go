package faults_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/review"
	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// limited runs a gateway with one mutator, and checks its memory when the test ends.
func (e *env) limited(mutator script) gateway {
	e.declare("mutator", on("CREATE", "configmaps"), e.serve(mutator), "phase: Mutate")
	g := e.start(unregistered)
	e.Cleanup(func() { e.assertFits("the gateway", g.Process, chart.container) })
	return g
}

// together does something several times at once, since a limit must hold for each of them.
func together(do func()) {
	var group sync.WaitGroup
	for range sized(8, 50) {
		group.Go(do)
	}
	group.Wait()
}

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "0" + strings.Repeat("}", depth)
}

func operations(count int, operation func(i int) string) *response {
	list := make([]string, count)
	for i := range list {
		list[i] = operation(i)
	}
	return jsonPatch("[" + strings.Join(list, ",") + "]")
}

func TestAReviewPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	// An HTTP error is enough for the mutator, but would be a way past this one.
	e.declare("lenient", on("CREATE", "configmaps"), e.serve(always(allow())), "failurePolicy: Ignore")
	g := e.limited(always(allow()))
	tooLarge := e.creation(configMap(`{"a":"` + strings.Repeat("x", review.MaxSize) + `"}`))

	e.step("size", func(e *env) {
		together(func() {
			// The gateway does not wait for the body, so little of it needs to be sent.
			assert.Regexp(e, "(?s) 413 .*larger than 40 MiB", readAll(e.beginReview(g, "/mutate", len(tooLarge), tooLarge[:8<<10])))
		})
		assert.Regexp(e, "^denied 403: .*larger than 40 MiB", outcome(g.ask(e.Context(), "/validate", tooLarge)))
	})
	e.step("size that is not announced", func(e *env) {
		request, err := http.NewRequest(http.MethodPost, g.URL("/validate?timeout=30s"), io.MultiReader(bytes.NewReader(tooLarge)))
		require.NoError(e, err)
		answer, err := testbed.Do(g.Client, request)
		require.NoError(e, err)
		assert.Regexp(e, `"allowed":false.*larger than 40 MiB`, string(answer))
	})
	e.step("depth", func(e *env) {
		deep, tooDeep := e.creation(configMap(nested(9_990))), e.creation(configMap(nested(20_000)))
		together(func() {
			assert.Equal(e, allowed, outcome(g.ask(e.Context(), "/mutate", deep)))
			assert.Regexp(e, "^no verdict: .* 413 .*nested more than", outcome(g.ask(e.Context(), "/mutate", tooDeep)))
			assert.Regexp(e, "^denied 403: .*nested more than", outcome(g.ask(e.Context(), "/validate", tooDeep)))
		})
	})
}

// It is not parallel, since it keeps every core busy.
func TestAnAnswerPastALimitIsItsDecidersFailure(t *testing.T) {
	value := func(size int) *response { return mergePatch(`{"data":{"a":"` + strings.Repeat("x", size) + `"}}`) }
	for _, c := range []struct {
		name, says string
		answer     func() *response
	}{
		{"patch length", "more than 10000 operations", func() *response {
			return operations(10_001, func(i int) string { return fmt.Sprintf(`{"op":"add","path":"/data/%d","value":""}`, i) })
		}},
		{"patch size", "larger than", func() *response { return value(8 * mebibyte) }},
		{"patch values", "values", func() *response { return mergePatch(`{"data":` + tinyKeys(3*mebibyte) + "}") }},
		{"patch depth", "its patch is unusable", func() *response { return mergePatch(nested(100_000)) }},
		{"a small patch that doubles the object again and again", "its patch is unusable", func() *response {
			return operations(22, func(i int) string { return fmt.Sprintf(`{"op":"copy","from":"/data","path":"/data/%d"}`, i) })
		}},
		{"answer size", "larger than", func() *response { return value(9 * mebibyte) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			e, answer := newEnv(t), c.answer()
			g := e.limited(always(answer))
			together(func() {
				assert.Regexp(e, "^denied 500: mutator failed: .*"+c.says, outcome(g.ask(e.Context(), "/mutate", e.creation(configMap(`{"a":"b"}`)))))
			})
		})
	}
}

func TestWarningsAndAnnotationsAreCutToTheirLimits(t *testing.T) {
	t.Parallel()
	e, talkative := newEnv(t), deny(strings.Repeat("x", mebibyte))
	talkative.AuditAnnotations = map[string]string{}
	for i := range 10_000 {
		talkative.Warnings = append(talkative.Warnings, fmt.Sprint("warning ", i))
		talkative.AuditAnnotations[fmt.Sprint("key-", i)] = "value"
	}
	talkative.Warnings[0] = strings.Repeat("x", mebibyte)
	g := e.limited(always(talkative))

	together(func() {
		if answer, err := g.ask(e.Context(), "/mutate", e.creation(configMap("{}"))); assert.NoError(e, err) && assert.Len(e, answer.Warnings, 64) {
			assert.False(e, answer.Allowed)
			assert.Less(e, len(answer.Result.Message), 9<<10)
			assert.LessOrEqual(e, len(answer.Warnings[0]), 4096)
			assert.Len(e, answer.AuditAnnotations, 256)
		}
	})
}

func TestAThousandDecidersWorkAndOneMoreIsRefused(t *testing.T) {
	t.Parallel()
	const most = 1000
	e := newEnv(t)
	permissive := e.serve(always(allow()))
	var manifests bytes.Buffer
	for i := range most - 1 {
		require.NoError(t, json.NewEncoder(&manifests).Encode(e.manifest(fmt.Sprint("permissive-", i), on("CREATE", "configmaps"), permissive)))
		manifests.WriteString("---\n")
	}
	e.replaceFile("deciders/permissive.yaml", manifests.Bytes())
	e.declare("strict", on("CREATE", "configmaps"), e.serve(always(deny(refusal))))
	g := e.start(e.alone()...)
	e.eventually(e.refuses("denied the request: strict: " + refusal))

	e.declare("one-more", on("CREATE", "configmaps"), permissive)

	e.eventually(func(t *assert.CollectT) { assert.Regexp(t, "1,?000", fmt.Sprint(g.Logged("deciders refused"))) })
	_, err := e.write()
	require.ErrorContains(t, err, refusal)
	e.assertFits("the gateway", g.Process, chart.container)
}
