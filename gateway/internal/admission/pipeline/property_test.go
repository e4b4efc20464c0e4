package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	apiserverpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func applyAsAPIServer(t *testing.T, patch, document string) string {
	t.Helper()
	if patch == "" {
		return document
	}
	decoded, err := apiserverpatch.DecodePatch([]byte(patch))
	require.NoError(t, err)
	patched, err := decoded.Apply([]byte(document))
	require.NoError(t, err, patch)
	return string(patched)
}

// Each mutator works out its own result with the API server's patch library, from
// the text that it was sent. The gateway's answer must lead to the last of those.
func TestAnswerLeadsToTheLastMutatorsObject(t *testing.T) {
	patched := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		spec, err := json.Marshal(map[string]any{"a": randomValue(random, 3), "b": randomValue(random, 3)})
		require.NoError(t, err)
		c := recorded(t, "widgets.CREATE").Set("/object/spec", string(spec))
		received := c.Review.Get("request", "object").JSON()
		want := expected(t, received)

		mutator := pipelinetest.Answer(func(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
			require.Equal(t, want, plain(t, request.GetObject()), "seed %d: it sees the previous result", seed)
			text, result := randomPatch(t, random, request.GetObject())
			want = plain(t, result)
			return patch(text)(ctx, request)
		})
		var deciders []*pipeline.Decider
		for i := range 1 + random.IntN(4) {
			deciders = append(deciders, decider(t, fmt.Sprint("m", i), mutator, rules("CREATE", "widgets"), mutate))
		}
		outcome := c.Run(deciders...)
		require.Nil(t, outcome.Refusal, "seed %d", seed)

		got := plain(t, applyAsAPIServer(t, outcome.Patch, received))
		require.Equal(t, plain(t, received)["metadata"], got["metadata"], "seed %d: hidden fields survive", seed)
		unstructured.RemoveNestedField(got, "metadata", "managedFields")
		require.Equal(t, want, got, "seed %d", seed)
		if outcome.Patch != "" {
			patched++
		}
	}
	require.Greater(t, patched, 250)
}

func randomKey(random *rand.Rand) string {
	keys := []string{"a", "b", "c", "a/b", "~", "~1", "0", "-", "é\"<", "A"}
	return keys[random.IntN(len(keys))]
}

func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(4); {
	case depth > 0 && kind < 2:
		object := map[string]any{}
		for range random.IntN(4) {
			object[randomKey(random)] = randomValue(random, depth-1)
		}
		return object
	case depth > 0 && kind == 2:
		list := []any{}
		for range random.IntN(5) {
			list = append(list, randomValue(random, depth-1))
		}
		return list
	}
	scalars := []any{true, false, "", "1h", "<\n>", json.Number("9007199254740993"), json.Number("9223372036854775807"), json.Number("1.50"), json.Number("0")}
	return scalars[random.IntN(len(scalars))]
}

// randomPatch returns a JSON Patch below /spec, and what it makes of the document.
func randomPatch(t *testing.T, random *rand.Rand, document string) (text, result string) {
	var operations []map[string]any
	for range 1 + random.IntN(5) {
		path, container := jsondoc.Path{"spec"}, plain(t, document)["spec"]
		operation := map[string]any{"op": "add", "value": randomValue(random, 2)}
		for operation["path"] == nil {
			var steps []string
			var fresh string
			children := map[string]any{}
			if list, isList := container.([]any); isList {
				for i, item := range list {
					children[strconv.Itoa(i)] = item
				}
				fresh = strconv.Itoa(random.IntN(len(list) + 1))
			} else {
				children, fresh = container.(map[string]any), randomKey(random)
			}
			if steps = slices.Sorted(maps.Keys(children)); len(steps) == 0 || random.IntN(4) == 0 {
				operation["path"] = path.Child(fresh).String()
				break
			}
			step := steps[random.IntN(len(steps))]
			path, container = path.Child(step), children[step]
			_, isList := container.([]any)
			if _, isObject := container.(map[string]any); !isList && !isObject || random.IntN(4) == 0 {
				operation["op"], operation["path"] = []string{"remove", "replace"}[random.IntN(2)], path.String()
			}
		}
		one, err := json.Marshal([]any{operation})
		require.NoError(t, err)
		document, operations = applyAsAPIServer(t, string(one), document), append(operations, operation)
	}
	all, err := json.Marshal(operations)
	require.NoError(t, err)
	return string(all), document
}

// Whatever a mutator answers, through whichever subresource, the API server can
// apply the gateway's patch, gets the gateway's object, and can decode it.
func FuzzPatchAndWriteBack(f *testing.F) {
	reviews := []string{
		"pods.CREATE", "pods.UPDATE", "secrets.CREATE", "deployments.scale.UPDATE.zero", "widgets.scale.UPDATE.unset-replicas.mutating",
		"bindings.CREATE", "pods.eviction.CREATE.drain-dryrun", "pods.resize.UPDATE", "pods.ephemeralcontainers.UPDATE",
		"pods.status.UPDATE", "namespaces.finalize.UPDATE", "certificatesigningrequests.approval.UPDATE", "pods.exec.CONNECT",
	}
	for i := range 2 * len(reviews) {
		for _, seed := range []string{
			`{"metadata":{"annotations":{"a":"b"}},"spec":{"replicas":3,"pool":{"size":2},"finalizers":null},"status":{"conditions":[]},"deleteOptions":null}`,
			`[{"op":"move","from":"/spec/containers/0","path":"/spec/containers/-"},{"op":"add","path":"/spec/containers/0/resources","value":null}]`,
			`[{"op":"copy","from":"/metadata/labels","path":"/metadata/annotations"},{"op":"remove","path":"/spec"}]`,
		} {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, choice uint8, text string) {
		c := recorded(t, reviews[int(choice/2)%len(reviews)])
		subresources := []string{`includeSubresources: ["*"]`, "includeSubresources: []"}[choice%2]
		outcome := c.Run(decider(t, "m", patch(text), rules(`"*"`, `"*/*", "certificatesigningrequests/*"`), subresources, mutate))
		require.Len(t, outcome.Results, 1)

		received := c.Review.Get("request", "object")
		stored := applyAsAPIServer(t, outcome.Patch, received.JSON())
		require.True(t, jsondoc.Equal(outcome.Object, jsondoc.Trust(stored)), "patch %s", outcome.Patch)
		typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(received.Get("apiVersion").Text(), received.Get("kind").Text()))
		require.NoError(t, err)
		require.NoError(t, kubejson.Unmarshal([]byte(stored), typed))
		for _, untouchable := range []jsondoc.Path{{"metadata", "managedFields"}, {"data", "password"}, {"deleteOptions", "dryRun"}} {
			if was := received.Get(untouchable...); was != nil {
				require.True(t, jsondoc.Equal(was, outcome.Object.Get(untouchable...)), untouchable)
			}
		}
	})
}
