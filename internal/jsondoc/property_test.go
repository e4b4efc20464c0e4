package jsondoc_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// applyAsAPIServer uses the library that kube-apiserver uses.
func applyAsAPIServer(doc, patch string) (string, error) {
	decoded, err := jsonpatch.DecodePatch([]byte(patch))
	if err != nil {
		return "", err
	}
	patched, err := decoded.Apply([]byte(strings.TrimSpace(doc)))
	return string(patched), err
}

// walk rebuilds a value through the reading methods alone.
func walk(node *jsondoc.Node) any {
	switch node.Kind() {
	case jsondoc.Object:
		object := map[string]any{}
		for name := range node.Members() {
			object[name] = walk(node.Get(name))
		}
		return object
	case jsondoc.Array:
		list := []any{}
		for _, item := range node.Items() {
			list = append(list, walk(item))
		}
		return list
	case jsondoc.String:
		return node.Text()
	case jsondoc.Number:
		return json.Number(node.JSON())
	case jsondoc.Bool:
		return node.IsTrue()
	default:
		return nil
	}
}

func checkReading(t *testing.T, text string) {
	t.Helper()
	node, want := parse(t, text), model(t, text)
	require.Equal(t, want, walk(node), text)
	require.Equal(t, want, model(t, node.JSON()), text)
	require.Empty(t, jsondoc.Diff(parse(t, text), node), text)
}

func TestReadingAgreesWithTheStandardLibrary(t *testing.T) {
	eachSeed(t, func(t *testing.T, r random) { checkReading(t, r.spell(r.value(4))) })
}

func TestDiffAppliesAtTheAPIServer(t *testing.T) {
	eachSeed(t, func(t *testing.T, r random) {
		a := r.object(4)
		b := r.mutate(a, true)
		before, after := r.spell(a), r.spell(b)
		patch := jsondoc.Diff(parse(t, before), parse(t, after))
		require.Equal(t, reflect.DeepEqual(a, b), len(patch) == 0, "%s\n%s", before, after)

		theirs, err := applyAsAPIServer(before, patch.JSON())
		require.NoError(t, err, "%s\n%s", before, patch.JSON())
		require.Equal(t, b, model(t, theirs), "%s\n%s", before, patch.JSON())

		reread, err := jsondoc.ParsePatch(patch.JSON())
		require.NoError(t, err)
		original := parse(t, before)
		ours, err := reread.Apply(original)
		require.NoError(t, err)
		require.Equal(t, b, model(t, ours.JSON()))
		require.Equal(t, any(a), model(t, original.JSON()), "Apply changed its input")
	})
}

func TestApplyAgreesWithTheAPIServer(t *testing.T) {
	verbs := []jsondoc.Verb{jsondoc.Add, jsondoc.Remove, jsondoc.Replace, jsondoc.Move, jsondoc.Copy}
	applied, refused := 0, 0
	eachSeed(t, func(t *testing.T, r random) {
		value := map[string]any{"a": r.object(3), "b": []any{r.value(2), r.value(2)}}
		doc, paths := r.spell(value), places(value, nil)
		op := jsondoc.Op{Verb: pick(r, verbs), Path: pick(r, paths)}
		// The library lets replace add a member, which the RFC does not.
		if op.Verb != jsondoc.Replace && r.IntN(2) == 0 {
			op.Path = op.Path.Child(pick(r, []string{"new", "-", "0", "1", "7"}))
		}
		switch op.Verb {
		case jsondoc.Move, jsondoc.Copy:
			// It also lets a list item move into its successor.
			if op.From = pick(r, paths); op.Verb == jsondoc.Move && op.Path.Within(op.From) {
				return
			}
		case jsondoc.Add, jsondoc.Replace:
			op.Value = parse(t, r.spell(r.value(2)))
		default:
		}
		patch := jsondoc.Patch{op}
		theirs, theirErr := applyAsAPIServer(doc, patch.JSON())
		ours, err := patch.Apply(parse(t, doc))
		require.Equal(t, theirErr == nil, err == nil, "%s\n%s\n%v\n%v", doc, patch.JSON(), theirErr, err)
		if err != nil {
			refused++
			return
		}
		applied++
		require.Equal(t, model(t, theirs), model(t, ours.JSON()), "%s\n%s", doc, patch.JSON())
	})
	require.Greater(t, min(applied, refused), 100)
}

func nullInsideList(value any, inList bool) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return nullInsideList(item, true) })
	case map[string]any:
		for _, member := range value {
			if nullInsideList(member, inList) {
				return true
			}
		}
	}
	return value == nil && inList
}

func TestMergePatchAgreesWithTheAPIServer(t *testing.T) {
	compared := 0
	eachSeed(t, func(t *testing.T, r random) {
		value := r.object(3)
		changes := r.mutate(value, true)
		if nullInsideList(changes, false) {
			return // the library prunes these, and the RFC does not
		}
		compared++
		doc, merge := r.spell(value), r.spell(changes)
		want, err := jsonpatch.MergePatch([]byte(doc), []byte(merge))
		require.NoError(t, err)
		got, err := applyAsAPIServer(doc, jsondoc.FromMergePatch(parse(t, doc), parse(t, merge)).JSON())
		require.NoError(t, err)
		require.Equal(t, model(t, string(want)), model(t, got), "%s\n%s", doc, merge)
	})
	require.Greater(t, compared, 1000)
}

func TestChangesAreExactlyWhatDiffers(t *testing.T) {
	eachSeed(t, func(t *testing.T, r random) {
		a := r.object(4)
		b := r.mutate(a, true)
		before, after := parse(t, r.spell(a)), parse(t, r.spell(b))
		changes := jsondoc.Changes(before, after)
		differs := func(path jsondoc.Path) bool {
			x, y := before.Get(path...), after.Get(path...)
			return x.Kind() != y.Kind() || !reflect.DeepEqual(walk(x), walk(y))
		}
		for _, change := range changes {
			require.True(t, differs(change), "%s did not change", change)
		}
		for _, path := range append(places(a, nil), places(b, nil)...) {
			if differs(path) {
				require.True(t, slices.ContainsFunc(changes, path.Overlaps), "%s is not in %v", path, changes)
			}
		}
	})
}

func TestReplayOfAFaithfulViewGivesTheEditedView(t *testing.T) {
	eachSeed(t, func(t *testing.T, r random) {
		a := r.object(4)
		b := r.mutate(a, true)
		doc := parse(t, r.spell(a))
		doc.Replay(parse(t, r.spell(a)), parse(t, r.spell(b)))
		require.Equal(t, b, model(t, doc.JSON()))
	})
}

func FuzzRead(f *testing.F) {
	f.Add(` { "a" : [ 1e3 , -0.0, true , null , "\"]" ] , "\u007e/" : { } , "" : "\ud83d\ude00" } `)
	f.Add(`[[],[[9223372036854775807]],"\\"]`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := jsondoc.Parse(text); err == nil {
			checkReading(t, text)
		}
	})
}

func FuzzDiff(f *testing.F) {
	f.Add(`{"a/b":[1,2,3],"~":{"x":null}}`, `{"a/b":[3],"~":{"":1.0}}`)
	f.Add(`[{"name":"a"},9007199254740993]`, `[0,{"name":"a"},9007199254740992]`)
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, text := range []string{a, b} {
			if _, err := jsondoc.Parse(text); err != nil || strings.Count(text, "[")+strings.Count(text, "{") > 60 {
				return
			}
		}
		before, after := `{"doc":`+a+`}`, `{"doc":`+b+`}`
		patched, err := applyAsAPIServer(before, jsondoc.Diff(parse(t, before), parse(t, after)).JSON())
		require.NoError(t, err)
		require.True(t, jsondoc.Equal(parse(t, after), parse(t, patched)), patched)
	})
}

func FuzzApply(f *testing.F) {
	f.Add(`{"a":[1,{"b":2}]}`, `[{"op":"move","from":"/a/1","path":"/c"},{"op":"copy","from":"","path":"/a/-"}]`)
	f.Add(`[1]`, `[{"op":"test","path":"/0","value":1.0},{"op":"replace","path":"","value":{}}]`)
	f.Fuzz(func(t *testing.T, text, patchText string) {
		doc, docErr := jsondoc.Parse(text)
		patch, patchErr := jsondoc.ParsePatch(patchText)
		if docErr != nil || patchErr != nil {
			return
		}
		if patched, err := patch.Apply(doc); err == nil {
			parse(t, patched.JSON())
		}
		require.Equal(t, model(t, text), model(t, doc.JSON()), "Apply changed its input")
	})
}
