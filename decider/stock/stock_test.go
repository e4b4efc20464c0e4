package stock_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/decider/stock"
	"github.com/postern-dev/postern/internal/jsondoc"
)

func toJSON(t *testing.T, text string) string {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	require.NoError(t, err)
	return string(data)
}

func TestBadParamsNameFieldAndCause(t *testing.T) {
	const arn = "arn:aws:iam::111122223333:role/a"
	for _, c := range []struct{ handler, params, want string }{
		{"eviction-guard", `mesage: x`, "mesage: unknown field"},
		{"eviction-guard", `message: 1`, "message: must be a string"},
		{"replica-budget", ``, "set at least one of maxMemory"},
		{"replica-budget", `maxCpu: 1`, "maxCpu: unknown field"},
		{"replica-budget", `maxMemory: 8GB`, `maxMemory: "8GB" is not a quantity`},
		{"replica-budget", `maxMemory: Gi`, `maxMemory: "Gi" is not a quantity`},
		{"replica-budget", `maxCPU: -1`, "maxCPU: -1 is not a quantity"},
		{"replica-budget", `maxCPU: "1e-999999999"`, "is not a quantity"},
		{"replica-budget", `maxReplicas: -1`, "maxReplicas: must not be negative"},
		{"replica-budget", `maxReplicas: 1.5`, "maxReplicas: 1.5 is not a whole number"},
		{"replica-budget", `{maxReplicas: 1, replicasPath: .spec.size}`, "replicasPath: JSON Pointer"},
		{"replica-budget", `{maxReplicas: 1, replicasPath: /size}`, "replicasPath: must start with /spec/"},
		{"pod-identity", `roles: {}`, "roles: map at least one"},
		{"pod-identity", `roles: {checkout: "` + arn + `"}`, `roles: the key "checkout" is not namespace/serviceaccount`},
		{"pod-identity", `roles: {shop/*: "` + arn + `"}`, `the key "shop/*" is not`},
		{"pod-identity", `roles: {shop/a: admin}`, `roles[shop/a]: "admin" is not like arn:`},
		{"defaults", `{ifAbsent: {}, always: null}`, "set at least one field"},
		{"defaults", `always: [a]`, "always: must be an object, not a list"},
		{"defaults", `ifAbsent: {spec: {list: [{name: a, b: null}]}}`, "ifAbsent.spec.list[0].b: null is no default"},
		{"field-guard", ``, "allow: list the fields"},
		{"field-guard", `allow: /spec`, "allow: must be a list"},
		{"field-guard", `allow: [/spec, metadata.labels]`, `allow[1]: JSON Pointer "metadata.labels" does not start with /`},
		{"field-guard", `allow: [""]`, "allow[0]: an empty pointer"},
		{"field-guard", `allow: [/metadata/labels/*]`, "must end in a field's name"},
	} {
		assert.ErrorContains(t, stock.Handlers().Check(c.handler, toJSON(t, c.params)), c.want)
	}
}

func TestEachHandlerHasAWorkingExample(t *testing.T) {
	for name := range stock.Handlers() {
		manifest, err := os.ReadFile("../../deploy/examples/" + name + ".yaml")
		require.NoError(t, err)
		spec := jsondoc.Trust(toJSON(t, string(manifest))).Get("spec")
		assert.Equal(t, name, spec.Get("handler").Text())
		assert.NoError(t, stock.Handlers().Check(name, spec.Get("params").JSON()))
	}
}
