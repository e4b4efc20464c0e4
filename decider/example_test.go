package decider_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
)

func addProxy(_ context.Context, req *decider.Request) decider.Result {
	pod := req.Object()
	pod.Get("metadata", "labels", "example.com/proxied").Set("true")
	for container := range pod.Containers() {
		container.Get("env").AppendIfAbsent(corev1.EnvVar{Name: "HTTPS_PROXY", Value: "proxy:3128"})
	}
	return decider.Allow()
}

func Example_mutator() {
	pod := `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app}]}}`
	out, err := decidertest.Try(context.Background(), decider.Func(addProxy), decidertest.Create(pod))
	fmt.Println(out.Object.Get("metadata").JSON(), out.Object.Get("spec").JSON(), err)
	// Output: {"name":"web","labels":{"example.com/proxied":"true"}} {"containers":[{"name":"app","env":[{"name":"HTTPS_PROXY","value":"proxy:3128"}]}]} <nil>
}

func ExampleEdit() {
	lowerPriority := decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		decider.Edit(req.Object(), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "batch" })
		return decider.Allow()
	})
	pod := `{apiVersion: v1, kind: Pod, spec: {fieldOfTheFuture: true}}`
	fmt.Println(decidertest.Try(context.Background(), lowerPriority, decidertest.Create(pod)))
	// Output: patched: [{"op":"add","path":"/spec/priorityClassName","value":"batch"}] <nil>
}

func ExampleRequest_Tolerate() {
	needsOwner := decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		if req.Object().Label("owner") == "" && !req.Tolerate("needs an owner", "metadata", "labels", "owner") {
			return decider.Deny("needs an owner")
		}
		return decider.Allow()
	})
	older := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}`
	for _, replicas := range []int{0, 3} {
		out, err := decidertest.Try(context.Background(), needsOwner, decidertest.Scale(older, replicas))
		fmt.Println(out, out.Warnings, err)
	}
	// Output:
	// allowed [existing violation: needs an owner] <nil>
	// denied: needs an owner [] <nil>
}

func TestTheManualQuotesWorkingFiles(t *testing.T) {
	read := func(files ...string) (text string) {
		for _, file := range files {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			text += string(data)
		}
		return strings.ReplaceAll(text, "\t", "")
	}
	sources := read("example_test.go", "examples/eviction/main.go", "examples/eviction/main_test.go", "examples/budget/main.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/write-a-decider.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		assert.Contains(t, sources, block[1])
	}
	assert.Contains(t, read("../docs/stock-deciders.md"), read("../deploy/examples/eviction-guard.yaml"))
}
