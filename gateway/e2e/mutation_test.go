package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

var (
	configMapCreates = on("CREATE", "v1", "configmaps")
	widgetCreates    = on("CREATE", "example.com/v1", "widgets")
)

func TestMutationLeavesTheRestOfAnObjectAlone(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	stamper := e.Serve(harness.JSONPatch(`[{"op": "add", "path": "/spec/stamp", "value": 9007199254740993}, {"op": "remove", "path": "/spec/list/0"}]`))
	spy := e.Serve(harness.Allow)
	e.enforce(deciders{
		"defaults": {Handler: "defaults", Phase: v1alpha1.Mutate, Rules: widgetCreates, Params: params(
			`{"ifAbsent": {"spec": {"every": "60m", "a/~b": "odd", "serial": 9223372036854775806}, "metadata": {"annotations": {"example.com/owner": "new"}}}}`)},
		"stamper": {Endpoint: stamper.Endpoint, Phase: v1alpha1.Mutate, Rules: widgetCreates},
		"spy":     {Endpoint: spy.Endpoint, Rules: widgetCreates},
	})

	created := e.Kubectl("create", "--output=json", "--filename", e.File(`{"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": {"name": "web", "annotations": {"kept": "old"}},
		"spec": {"id": 9223372036854775807, "every": "1h", "invented": {"text": "<a & b>"}, "list": ["c", "b", "a"]}}`))

	for _, object := range []string{created.Stdout, spy.TakeOne(t).Object} {
		// As text: comparing through float64 would hide a rounded integer.
		assert.Equal(t, "9223372036854775807", field(object, "spec.id"))
		assert.Equal(t, "9223372036854775806", field(object, "spec.serial"))
		assert.Equal(t, "9007199254740993", field(object, "spec.stamp"))
		assert.Equal(t, "odd", field(object, "spec.a/~b"))
		assert.Equal(t, "1h", field(object, "spec.every"))
		assert.Equal(t, "<a & b>", field(object, "spec.invented.text"))
		assert.JSONEq(t, `["b", "a"]`, field(object, "spec.list"))
		assert.JSONEq(t, `{"kept": "old", "example.com/owner": "new"}`, field(object, "metadata.annotations"))
		assert.Empty(t, field(object, "status"))
	}
}

func TestMutationCreatesMissingParents(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.enforce(deciders{"defaults": {
		Handler: "defaults", Params: params(`{"ifAbsent": {"spec": {"pool": {"size": 3}}}}`), Phase: v1alpha1.Mutate, Rules: widgetCreates,
	}})

	created := e.Kubectl("create", "--output=json", "--filename", e.File(`{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "bare"}}`))

	assert.JSONEq(t, `{"pool": {"size": 3}}`, field(created.Stdout, "spec"))
}

func TestARestoredPodIsNotInjectedTwice(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.enforce(deciders{"identity": e.podIdentity()})
	original := e.runPod(harness.Pod("web"))
	require.NotEmpty(t, original.Spec.Containers[0].Env)
	backup := harness.Pod("restored")
	backup.Spec = original.Spec

	restored, err := e.Pods().Create(t.Context(), backup, metav1.CreateOptions{})

	require.NoError(t, err)
	assert.Equal(t, original.Spec, restored.Spec)
}

// sign adds the Decider's name to the end of an annotation, and sets a label
// after that name.
func sign(req *request) *response {
	trail := field(req.Object, "metadata.annotations.trail") + req.Decider
	return harness.MergePatch(fmt.Sprintf(`{"metadata": {"annotations": {"trail": %q}, "labels": {"signed-%s": "true"}}}`, trail, req.Decider))(req)
}

func TestMutatorsRunInOrderAcrossDifferingFilters(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	signer := e.Serve(sign)
	set := deciders{
		"z": {Priority: -1, ObjectSelector: selecting(guarded)},
		"a": {},
		"b": {ObjectSelector: selecting(guarded)},
		"c": {FailurePolicy: v1alpha1.Ignore},
		"d": {ObjectSelector: selecting(map[string]string{"signed-b": "true"})},
		"e": {Users: []string{"admin"}},
		"y": {Priority: 1},
		"x": {Priority: 2, ObjectSelector: selecting(guarded)},
	}
	for name, spec := range set {
		spec.Endpoint, spec.Phase, spec.Rules = signer.Endpoint, v1alpha1.Mutate, configMapCreates
		set[name] = spec
	}
	e.enforce(set)

	for want, labels := range map[string][]string{"zabcdeyx": {isGuarded}, "acey": nil} {
		created, err := e.Write(labels...)
		require.NoError(t, err)
		assert.Equal(t, want, created.Annotations["trail"])
	}
}

func TestAMutatorThatAsksIsReinvokedAfterALaterChange(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	signer := e.Serve(sign)
	e.enforce(deciders{
		"a": {Endpoint: signer.Endpoint, Phase: v1alpha1.Mutate, Rules: configMapCreates, ReinvocationPolicy: v1alpha1.IfNeeded},
		"b": {Endpoint: signer.Endpoint, Phase: v1alpha1.Mutate, Rules: configMapCreates},
	})

	created, err := e.Write()

	require.NoError(t, err)
	assert.Equal(t, "aba", created.Annotations["trail"])
}
