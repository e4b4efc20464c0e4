package jsondoc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/internal/jsondoc"
)

func TestParseSaysWhereWithoutQuoting(t *testing.T) {
	for text, want := range map[string]string{
		``:                        "invalid JSON at byte 0",
		`{"secret":hunter2}`:      "invalid JSON at byte 10",
		`{} {}`:                   "invalid JSON at byte 3",
		`{"secret":1,"secret":2}`: "invalid JSON: duplicate name at byte 12",
	} {
		_, err := jsondoc.Parse(text)
		assert.EqualError(t, err, want, text)
	}
	_, err := jsondoc.Parse(strings.Repeat("[", 1<<20))
	assert.Error(t, err)
}

func TestEditsLeaveTheRestAsSpelled(t *testing.T) {
	doc := parse(t, `{"n":9223372036854775807,"f":1.50,"\u0061":"\u00e9","keep":{ "x" : 1e3 },"null":null,"list":[1,2]}`)
	require.NoError(t, doc.Set(jsondoc.NewInt(1), "null", "a/b", "c"))
	require.NoError(t, doc.Append(jsondoc.NewString("x"), "new", "list"))
	assert.True(t, doc.Delete("list", "0"))
	assert.False(t, doc.Delete("list", "1"))
	want := `{"n":9223372036854775807,"f":1.50,"\u0061":"\u00e9","keep":{ "x" : 1e3 },"null":{"a/b":{"c":1}},"list":[2],"new":{"list":["x"]}}`
	assert.Equal(t, want, doc.JSON())

	assert.ErrorContains(t, doc.Set(jsondoc.NewInt(1), "n", "x"), `"/n" is a number`)
	assert.ErrorContains(t, doc.Set(jsondoc.NewInt(1), "list", "5"), `"/list" is a list and has no "5"`)
	assert.ErrorContains(t, doc.Append(jsondoc.NewInt(1), "f"), "it is a number")
	assert.Equal(t, want, doc.JSON())
}

func TestDiffIsSmall(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`{"a":1.0,"b":"\u0061"}`, `{"b":"a","a":1}`, `[]`},
		{`{"a":9007199254740992}`, `{"a":9007199254740993}`, `[{"op":"replace","path":"/a","value":9007199254740993}]`},
		{`{"m":{"x":1}}`, `{"m":{"x":1,"a/~b":2}}`, `[{"op":"add","path":"/m/a~1~0b","value":2}]`},
		{`[1,2,3]`, `[0,1,2,3]`, `[{"op":"add","path":"/0","value":0}]`},
		{`[1,2,3]`, `[1,3]`, `[{"op":"remove","path":"/1"}]`},
		{`[1,2,3]`, `[1]`, `[{"op":"remove","path":"/2"},{"op":"remove","path":"/1"}]`},
	} {
		assert.Equal(t, c.want, jsondoc.Diff(parse(t, c.before), parse(t, c.after)).JSON())
	}
}

func TestChanges(t *testing.T) {
	before := parse(t, `{"metadata":{"generation":1,"annotations":{"a":"1"}},"list":[1,2]}`)
	after := parse(t, `{"metadata":{"generation":2,"labels":{"a/b":"1"}},"list":[1],"empty":{}}`)
	assert.Equal(t, "[/metadata/annotations/a /metadata/labels/a~1b /list/1 /empty]",
		fmt.Sprint(jsondoc.Changes(before, after, jsondoc.Path{"metadata", "generation"})))
}

func TestDeepDocuments(t *testing.T) {
	nest := func(leaf string) string { return strings.Repeat(`{"a":[`, 2000) + leaf + strings.Repeat("]}", 2000) }
	before, after := nest("1"), nest("2")
	assert.Len(t, jsondoc.Changes(parse(t, before), parse(t, after)), 1)
	patched, err := applyAsAPIServer(before, jsondoc.Diff(parse(t, before), parse(t, after)).JSON())
	require.NoError(t, err)
	assert.Equal(t, after, patched)
}

func TestBadPatches(t *testing.T) {
	doubling := "[" + strings.Repeat(`{"op":"copy","from":"/list","path":"/list/-"},`, 40) + `{"op":"remove","path":"/a"}]`
	for text, want := range map[string]string{
		`{}`:                                              "a JSON Patch is a list",
		`[{"op":"add","path":"/a"}]`:                      `"value" is missing`,
		`[{"op":"drop","path":"/a"}]`:                     `"op" is not`,
		`[{"op":"remove","path":"a"}]`:                    "does not start with /",
		`[{"op":"remove","path":"/~"}]`:                   "bare ~",
		`[{"op":"remove","path":""}]`:                     "whole document",
		`[{"op":"remove","path":"/list/01"}]`:             "nothing is there",
		`[{"op":"replace","path":"/b","value":1}]`:        "nothing is there",
		`[{"op":"add","path":"/b/c","value":1}]`:          "holds nothing",
		`[{"op":"test","path":"/a","value":2}]`:           "the value differs",
		`[{"op":"move","from":"/list","path":"/list/0"}]`: "into itself",
		doubling: "copies more than",
	} {
		patch, err := jsondoc.ParsePatch(text)
		if err == nil {
			_, err = patch.Apply(parse(t, `{"a":1,"list":[1,"`+strings.Repeat("x", 1<<16)+`"]}`))
		}
		assert.ErrorContains(t, err, want, text)
	}
}

func TestMergePatchKeepsNullsInLists(t *testing.T) {
	doc := parse(t, `{"a":1,"b":2}`)
	patched, err := jsondoc.FromMergePatch(doc, parse(t, `{"a":{"gone":null},"b":null,"c":[{"d":null}]}`)).Apply(doc)
	require.NoError(t, err)
	assert.Equal(t, `{"a":{},"c":[{"d":null}]}`, patched.JSON())
}
