package install_test

import (
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const rules = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`

func manifest(spec string) string {
	return "apiVersion: postern.dev/v1alpha1\nkind: Decider\nmetadata: {name: sample}\nspec: {" + spec + "}"
}

func crdValidates(c cluster) {
	const service = "service: {namespace: db, name: guard}"
	for spec, refusal := range map[string]string{
		rules + `, phase: Mutate, failurePolicy: Ignore, sideEffects: Some, reinvocationPolicy: IfNeeded, timeout: 1.5s`: "",
		rules + `, endpoint: {address: "unix:///run/postern/team.sock"}, params: [1, two]`:                               "",
		rules + `, endpoint: {address: "[::1]:9000"}, params: text, timeout: 25s`:                                        "",
		rules + `, endpoint: {` + service + `, tls: {plaintext: false, secretName: own}}`:                                "",

		`handler: defaults`:            "spec.rules: Required",
		`rules: []`:                    "at least 1",
		`rules: [{resources: [pods]}]`: "a rule needs",
		`rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, PATCH], resources: [pods]}]`:     "operations are",
		`rules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [pods], scope: World}]`: "scope is",
		rules + `, failurPolicy: Fail`:                                                  "unknown field",
		rules + `, failurePolicy: ignore`:                                               "spec.failurePolicy: Unsupported value",
		rules + `, phase: Both`:                                                         "spec.phase: Unsupported value",
		rules + `, timeout: 26s`:                                                        "at most 25s",
		rules + `, timeout: 0s`:                                                         "above zero",
		rules + `, timeout: soon`:                                                       "must be a duration",
		rules + `, endpoint: {}`:                                                        "exactly one",
		rules + `, endpoint: {address: "a:1", ` + service + `}`:                         "exactly one",
		rules + `, endpoint: {address: "https://a:1"}`:                                  "HOST:PORT",
		rules + `, endpoint: {address: "a:1", tls: {secretName: own}}`:                  "needs a service",
		rules + `, endpoint: {service: {namespace: db, name: Guard}}`:                   "spec.endpoint.service.name",
		rules + `, endpoint: {` + service + `, tls: {plaintext: true, caBundle: eA==}}`: "plaintext excludes",
	} {
		out, err := c.run(manifest(spec), "kubectl create --dry-run=server -f -")
		if refusal == "" {
			assert.NoError(c, err, out)
		} else {
			assert.Contains(c, out, refusal, spec)
		}
	}

	examples, err := filepath.Glob(filepath.Join(c.Root, "deploy", "examples", "*.yaml"))
	require.NoError(c, err)
	require.NotEmpty(c, examples)
	c.Sh("kubectl create --dry-run=server -f deploy/examples")
}

func crdKeeps(c cluster) {
	const params = `{"a.B/c":[null,{"deep":true}],"big":9007199254740993,"none":null}`
	out, err := c.run(manifest(rules+", handler: defaults, includeSubresources: [], params: "+params), "kubectl create -f -")
	require.NoError(c, err, out)
	assert.Equal(c, params+"[]", c.Sh("kubectl get decider sample -o jsonpath='{.spec.params}{.spec.includeSubresources}'"))

	c.Sh(`kubectl patch decider sample --subresource status --type merge -p '{"status":{"conditions":[` +
		`{"type":"Ready","status":"False","reason":"Test","message":"why","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}'`)
	assert.Regexp(c, `PHASE +HANDLER +READY +REGISTERED +REACHABLE +PARAMS +PARENTS +MESSAGE +AGE\nsample +Validate +defaults +False +why`, c.Sh("kubectl get decider sample -o wide"))
	assert.Contains(c, c.Sh("kubectl explain deciders.spec.timeout"), "how long the decider may take")
}
