package jsondoc_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/internal/jsondoc"
)

var (
	oddKeys = []string{"a", "b", "name", "", "/", "~", "~0", "~1", "a/b", "a.b", "-", "0", "1", `"`, `\`, "<&>", "é", "😀", "\n", " ", "*", "#"}
	scalars = []any{
		nil, true, false, "", "x", "y", `"}]\`, "\x00\u2028", "😀",
		json.Number("0"), json.Number("-1"), json.Number("1.50"), json.Number("2e3"),
		json.Number("9007199254740992"), json.Number("9007199254740993"),
		json.Number("9223372036854775806"), json.Number("9223372036854775807"),
	}
)

// random makes documents as the standard library models them.
type random struct{ *rand.Rand }

func eachSeed(t *testing.T, check func(t *testing.T, r random)) {
	t.Helper()
	for seed := range uint64(1500) {
		check(t, random{rand.New(rand.NewPCG(seed, 1))})
	}
}

func pick[T any](r random, from []T) T { return from[r.IntN(len(from))] }

func (r random) object(depth int) map[string]any {
	object := map[string]any{}
	for range r.IntN(5) {
		object[pick(r, oddKeys)] = r.value(depth - 1)
	}
	return object
}

func (r random) value(depth int) any {
	switch choice := r.IntN(4); {
	case depth > 0 && choice == 0:
		return r.object(depth)
	case depth > 0 && choice == 1:
		list := []any{}
		for range r.IntN(5) {
			list = append(list, r.value(depth-1))
		}
		return list
	}
	return pick(r, scalars)
}

// mutate returns a similar value of the same type, or now and then any value.
func (r random) mutate(value any, top bool) any {
	if !top && r.IntN(8) == 0 {
		return r.value(2)
	}
	switch value := value.(type) {
	case map[string]any:
		changed := map[string]any{}
		if r.IntN(3) == 0 {
			changed = r.object(2)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if r.IntN(8) > 0 {
				changed[key] = r.mutate(value[key], false)
			}
		}
		return changed
	case []any:
		changed := []any{}
		for _, item := range value {
			if r.IntN(8) == 0 {
				changed = append(changed, r.value(1))
			}
			if r.IntN(6) > 0 {
				changed = append(changed, r.mutate(item, false))
			}
		}
		return changed
	}
	return value
}

// spell writes a value with random spacing, order and escapes.
func (r random) spell(value any) string {
	space := func() string { return pick(r, []string{"", "", " ", "\n\t", "\r\n"}) }
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, r.spell(key)+":"+r.spell(value[key]))
		}
		r.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		return space() + "{" + space() + strings.Join(parts, ",") + "}" + space()
	case []any:
		for _, item := range value {
			parts = append(parts, r.spell(item))
		}
		return space() + "[" + space() + strings.Join(parts, ",") + "]" + space()
	case string:
		if len(value) == 1 && r.IntN(3) == 0 {
			return fmt.Sprintf(`"\u%04x"`, value[0])
		}
	}
	text, _ := json.Marshal(value)
	return space() + string(text) + space()
}

// places lists the path of every value inside a document.
func places(value any, path jsondoc.Path) (paths []jsondoc.Path) {
	visit := func(step string, child any) {
		paths = append(append(paths, path.Child(step)), places(child, path.Child(step))...)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			visit(key, value[key])
		}
	case []any:
		for i, item := range value {
			visit(strconv.Itoa(i), item)
		}
	}
	return paths
}

func model(t *testing.T, text string) (value any) {
	t.Helper()
	require.True(t, json.Valid([]byte(text)), text)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value))
	return value
}

func parse(t *testing.T, text string) *jsondoc.Node {
	t.Helper()
	node, err := jsondoc.Parse(text)
	require.NoError(t, err, text)
	return node
}
