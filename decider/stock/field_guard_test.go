package stock_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/stock"
)

func node(metadata string) string {
	return "{apiVersion: v1, kind: Node, metadata: {" + metadata + "}}"
}

func TestFieldGuard(t *testing.T) {
	const terminating = `deletionTimestamp: "2026-01-01T00:00:00Z", `
	for _, c := range []struct{ old, new, refused string }{
		{``, `labels: {x.io/zone: a}`, ""},
		{`labels: {x.io/zone: a}`, ``, ""},
		{``, `annotations: {a: b, c: d}`, ""},
		{`resourceVersion: "1"`, `resourceVersion: "2", selfLink: x, generation: 2, managedFields: [{}]`, ""},
		{``, `labels: {x.io/zone: a, x.io/zone2: b}`, "/metadata/labels/x.io~1zone2"},
		{`labels: {x.io/zone: a, other: b}`, ``, "/metadata/labels/other"},
		{terminating + `finalizers: [a, b]`, terminating + `finalizers: [b]`, ""},
		{`finalizers: [a]`, ``, "/metadata/finalizers"},
		{terminating + `finalizers: [a]`, terminating + `labels: {a: b}`, "/metadata/finalizers /metadata/labels/a"},
	} {
		req := decidertest.Update(node(c.old), node(c.new)).WithParams(`allow: [/metadata/labels/x.io~1zone, /metadata/annotations]`)
		out := decidertest.Run(t, stock.Handlers()["field-guard"], req)
		var fields []string
		for _, v := range out.Violations {
			fields = append(fields, v.Field)
		}
		assert.Equal(t, c.refused, strings.Join(fields, " "), c)
		assert.Equal(t, c.refused == "", out.Allowed, c)
	}
	for _, req := range []decidertest.Request{decidertest.Create(node("name: a")), decidertest.Delete(node("name: a"))} {
		assert.True(t, decidertest.Run(t, stock.Handlers()["field-guard"], req.WithParams("allow: []")).Allowed)
	}
}

func TestFieldGuardBoundsItsDenial(t *testing.T) {
	var labels []string
	for i := range 500 {
		labels = append(labels, fmt.Sprintf("%s%d: x", strings.Repeat("k", 400), i))
	}
	req := decidertest.Update(node(""), node("labels: {"+strings.Join(labels, ", ")+"}")).WithParams("allow: []")
	out := decidertest.Run(t, stock.Handlers()["field-guard"], req)
	assert.Contains(t, out.Message, "500 protected fields")
	assert.Less(t, len(out.String()), 5000)
}
