package stock_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/stock"
)

func TestDefaults(t *testing.T) {
	for name, c := range map[string]struct{ spec, params, want string }{
		"only what is absent": {`{a: 0, b: false, c: "", d: null}`, `ifAbsent: {spec: {a: 1, b: true, c: x, d: 2, e: {f: 3}}}`,
			`{a: 0, b: false, c: "", d: 2, e: {f: 3}}`},
		"always wins":         {`{a: 0, keep: 1}`, `{always: {spec: {a: 1, b: 1}}, ifAbsent: {spec: {b: 2}}}`, `{a: 1, b: 1, keep: 1}`},
		"null removes":        {`{a: 1, b: 2}`, `always: {spec: {a: null, c: {d: null}}}`, `{b: 2}`},
		"an empty object":     {`{a: {x: 1}}`, `always: {spec: {a: {}, b: {}}}`, `{a: {x: 1}, b: {}}`},
		"another type stays":  {`{a: 1, b: 1}`, `ifAbsent: {spec: {a: {x: 1}, b: [{name: x}]}}`, `{a: 1, b: 1}`},
		"another type goes":   {`{a: 1, b: 1}`, `always: {spec: {a: {x: 1}, b: [{name: x}]}}`, `{a: {x: 1}, b: [{name: x}]}`},
		"plain lists, absent": {`{a: [1], b: []}`, `ifAbsent: {spec: {a: [2], b: [2], c: [2]}}`, `{a: [1], b: [], c: [2]}`},
		"plain lists, always": {`{a: [1], b: [1]}`, `always: {spec: {a: [2, null], b: []}}`, `{a: [2, null], b: []}`},
		"named items merge": {`{containers: [{name: a, image: a}, {name: b, image: b}]}`,
			`ifAbsent: {spec: {containers: [{name: b, image: x, tty: true}, {name: c, image: c}]}}`,
			`{containers: [{name: a, image: a}, {name: b, image: b, tty: true}, {name: c, image: c}]}`},
		"repeated names": {`{}`, `always: {spec: {mounts: [{name: a, path: x}, {name: a, path: z}]}}`,
			`{mounts: [{name: a, path: x}, {name: a, path: z}]}`},
		"a variable keeps its source": {`{env: [{name: A, valueFrom: {}}]}`, `ifAbsent: {spec: {env: [{name: A, value: a}, {name: B, value: b}]}}`,
			`{env: [{name: A, valueFrom: {}}, {name: B, value: b}]}`},
		"a volume gets one source": {`{volumes: [{name: a, hostPath: {}}, {name: b}]}`, `always: {spec: {volumes: [{name: a, emptyDir: {}}]}}`,
			`{volumes: [{name: a, emptyDir: {}}, {name: b}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			req := decidertest.Create("{apiVersion: v1, kind: Pod, spec: " + c.spec + "}").WithParams(c.params)
			out := decidertest.Idempotent(t, stock.Handlers()["defaults"], req)
			assert.JSONEq(t, toJSON(t, c.want), out.Object.Get("spec").JSON())
		})
	}
}

func TestDefaultsKeepEveryDigit(t *testing.T) {
	req := decidertest.Create(node("")).WithParams(`{"always":{"id":9223372036854775807}}`)
	assert.Equal(t, `[{"op":"add","path":"/id","value":9223372036854775807}]`, decidertest.Run(t, stock.Handlers()["defaults"], req).Patch)
}

func TestDefaultsOnObjectsThatExist(t *testing.T) {
	const params = `always: {metadata: {labels: {a: b}}, spec: {priorityClassName: low, containers: [{name: app, image: pinned}, {name: extra}]}}`
	pod := func(image string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {}, spec: {containers: [{name: app, image: " + image + "}]}}"
	}
	run := func(req decidertest.Request) decidertest.Outcome {
		return decidertest.Idempotent(t, stock.Handlers()["defaults"], req.WithParams(params))
	}
	const label = `{"op":"add","path":"/metadata/labels","value":{"a":"b"}}`
	assert.Equal(t, "["+label+"]", run(decidertest.Update(pod("old"), pod("old"))).Patch)
	assert.Equal(t, "["+label+`,{"op":"replace","path":"/spec/containers/0/image","value":"pinned"}]`, run(decidertest.Update(pod("old"), pod("new"))).Patch)
	assert.Equal(t, decidertest.Outcome{Allowed: true}, run(decidertest.Delete(pod("old"))))

	const job = `{apiVersion: batch/v1, kind: Job, spec: {template: {}}}`
	out := decidertest.Run(t, stock.Handlers()["defaults"], decidertest.Update(job, job).WithParams(`ifAbsent: {spec: {suspend: true, template: {a: b}}}`))
	assert.Equal(t, `[{"op":"add","path":"/spec/suspend","value":true}]`, out.Patch)
}
