package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/clients/conformance"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
	"github.com/postern-dev/postern/internal/jsondoc"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

func TestThreeLanguagesMutateInOrderAndLoseNothing(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	set := deciders{}
	// Not the order of their names, which would decide without a priority.
	for priority, language := range []string{"typescript", "go", "python"} {
		endpoint := &v1alpha1.Endpoint{Address: startExample(t, language, "conformance").Addr}
		edits := func(list string) v1alpha1.DeciderSpec {
			return v1alpha1.DeciderSpec{
				Endpoint: endpoint, Handler: "edit", Phase: v1alpha1.Mutate, Priority: int32(priority), Params: params(`{"edits": ` + list + `}`),
			}
		}
		pods := edits(fmt.Sprintf(`[{"verb": "upsert", "path": ["spec", "containers", 0, "env"], "value": {"name": %q}}]`, language))
		// Each copies what the one before it made, so the values really pass through all three.
		widgets := edits(fmt.Sprintf(`[{"verb": "append", "path": ["spec", "copies"], "copy": ["spec", "copies", %d]},
			{"verb": "set", "path": ["spec", %q], "value": 922337203685477580%[1]d}]`, priority, language))
		pods.Rules, widgets.Rules = on("CREATE", "v1", "pods"), widgetCreates
		set[language+"-pods"], set[language+"-widgets"] = pods, widgets
	}
	e.enforce(set)

	pod, err := e.Pods().Create(t.Context(), harness.Pod("web"), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, []corev1.EnvVar{{Name: "typescript"}, {Name: "go"}, {Name: "python"}}, pod.Spec.Containers[0].Env)

	const odd = `{"__proto__":{"10":true,"9":1},"id":9223372036854775807}`
	created := e.Kubectl("create", "--output=json", "--filename", e.File(widget("v1", "web", `{"invented": `+odd+`, "copies": [`+odd+`]}`))).Stdout
	for _, place := range []string{"spec.invented", "spec.copies.0", "spec.copies.1", "spec.copies.2", "spec.copies.3"} {
		assert.Equal(t, odd, field(created, place+"|@ugly"), place)
	}
	assert.Equal(t, "9223372036854775800", field(created, "spec.typescript"))
	assert.Equal(t, "9223372036854775801", field(created, "spec.go"))
	assert.Equal(t, "9223372036854775802", field(created, "spec.python"))
}

func TestEachSDKsBudgetExampleHoldsThroughScale(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		e := newEnv(t)
		e.createDeployment("web", 1)
		e.enforce(deciders{"cap": {
			Endpoint: &v1alpha1.Endpoint{Address: startExample(t, language, "budget").Addr},
			Params:   params(`{"max": 5}`), Rules: on("UPDATE", "apps/v1", "deployments"),
		}})

		e.Kubectl("scale", "deployment", "web", "--replicas=5")
		assert.Contains(t, e.KubectlRefused("scale", "deployment", "web", "--replicas=6"), "spec.replicas: may be at most 5")
	})
}

func TestRandomEditsComeOutAsInTheGoSDK(t *testing.T) {
	inEachSDK(t, func(t *testing.T, language string) {
		service := posternv1.NewDeciderServiceClient(newEnv(t).Dial(startExample(t, language, "conformance").Addr, nil))
		reference, random := conformance.Handlers(), randomEdits{rand.New(rand.NewPCG(1, 2))}
		var patched int
		for range 1500 {
			sent := random.request(t)
			want, wantErr := reference.Decide(t.Context(), sent)
			got, err := service.Decide(t.Context(), sent)
			require.Equal(t, status.Code(wantErr), status.Code(err), "%v\n%v\n%v", sent, wantErr, err)
			wantObject, wantCount := applyAnswer(t, sent, want)
			object, count := applyAnswer(t, sent, got)
			require.True(t, jsondoc.Equal(wantObject, object) && count == wantCount, "%v\nwant %v\ngot %v", sent, want, got)
			patched += min(count, 1)
		}
		assert.Greater(t, patched, 300)
	})
}

func applyAnswer(t *testing.T, sent *request, answer *posternv1.DecisionResponse) (object *jsondoc.Node, operations int) {
	object = jsondoc.Trust(sent.Object)
	if answer.GetPatch() == nil {
		return object, 0
	}
	patch, err := jsondoc.ParsePatch(answer.GetPatch().GetJsonPatch())
	require.NoError(t, err)
	object, err = patch.Apply(object)
	require.NoError(t, err, "%v\n%v", sent, answer)
	return object, len(patch)
}

// randomEdits keeps lists under the name "list", so that a path has an index only where a list can be.
type randomEdits struct{ *rand.Rand }

func oneOf[T any](r randomEdits, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r randomEdits) name() string { return oneOf(r, "a", "a", `"/~\`, "__proto__") }

func (r randomEdits) value(depth int) any {
	if depth == 0 || r.IntN(4) == 0 {
		return oneOf[any](r, nil, true, 1, 1.5, "1", `]}\`, "é", json.Number("9223372036854775807"), json.Number("9223372036854775806"))
	}
	list := []any{}
	for range 2 + r.IntN(3) {
		list = append(list, r.value(depth-1))
	}
	return map[string]any{r.name(): r.value(depth - 1), "name": oneOf(r, "x", "y", ""), "list": list}
}

func (r randomEdits) request(t *testing.T) *request {
	var edits []map[string]any
	for range 1 + r.IntN(3) {
		verb := oneOf(r, "set", "setIfAbsent", "delete", "append", "appendIfAbsent", "upsert")
		path := oneOf(r, []any{"list"}, []any{r.name(), "list"})
		if verb == "set" || verb == "setIfAbsent" || verb == "delete" {
			path = oneOf(r, []any{r.name()}, []any{r.name(), r.name()}, []any{"list", r.IntN(2)}, []any{"list", r.IntN(2), r.name()})
		}
		edits = append(edits, map[string]any{"verb": verb, "path": path, "value": r.value(1)})
	}
	object, err := json.MarshalIndent(map[string]any{"a": r.value(2), "list": []any{r.value(2), r.value(2), r.value(0), r.value(0), r.value(0)}}, "", oneOf(r, "", "\t"))
	require.NoError(t, err)
	parameters, err := json.Marshal(map[string]any{"edits": edits})
	require.NoError(t, err)
	return &request{Handler: "edit", Params: string(parameters), Object: string(object)}
}
