package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func TestPatches(t *testing.T) {
	for name, test := range map[string]struct {
		review, rules, more, patch string
		want, warning              string
	}{
		"nothing": {review: "pods.CREATE", patch: `[]`},
		"what is already so, spelled otherwise": {
			review: "deployments.scale.UPDATE", rules: rules("UPDATE", "deployments/scale"),
			patch: `{"kind":"\u0053cale","status":{"replicas":0.0}}`,
		},
		"a merge patch makes missing parents": {
			review: "namespaces.CREATE", patch: `{"metadata":{"annotations":{"a/b":"x","absent":null}}}`,
			want: `[{"op":"add","path":"/metadata/annotations","value":{"a/b":"x"}}]`,
		},
		"a key is escaped": {
			review: "widgets.CREATE", patch: `{"spec":{"a/b~c":"x"}}`,
			want: `[{"op":"add","path":"/spec/a~1b~0c","value":"x"}]`,
		},
		"a 19-digit integer": {
			review: "widgets.CREATE", patch: `{"spec":{"id":9223372036854775807}}`,
			want: `[{"op":"add","path":"/spec/id","value":9223372036854775807}]`,
		},
		"DELETE": {review: "pods.DELETE", patch: `{"metadata":{"labels":{"a":"b"}}}`, warning: "a DELETE has no object"},
		"an eviction as DELETE": {
			review: "pods.eviction.CREATE", rules: rules("DELETE", "pods"), patch: `{"spec":{}}`, warning: "a DELETE has no object",
		},
		"a dry run stays one": {
			review: "pods.eviction.CREATE.drain-dryrun", rules: rules("CREATE", "pods/eviction"),
			patch: `[{"op":"add","path":"/deleteOptions","value":{"gracePeriodSeconds":5}}]`,
			want:  `[{"op":"add","path":"/deleteOptions/gracePeriodSeconds","value":5}]`, warning: "deleteOptions.dryRun was kept",
		},
		"a Scale of zero has no count to replace": {
			review: "deployments.scale.UPDATE.zero", rules: rules("UPDATE", "deployments/scale"),
			patch: `[{"op":"replace","path":"/spec/replicas","value":1}]`, want: `[{"op":"add","path":"/spec/replicas","value":1}]`,
		},
		"scale takes only the count": {
			review: "deployments.scale.UPDATE", patch: `{"spec":{"replicas":1,"paused":true},"metadata":{"labels":null}}`,
			want:    `[{"op":"replace","path":"/spec/replicas","value":1}]`,
			warning: "its changes to /metadata/labels, /spec/paused were dropped",
		},
		"scale of a custom resource": {
			review: "widgets.scale.UPDATE", patch: `{"spec":{"pool":{"size":0}}}`, want: `[{"op":"replace","path":"/spec/replicas","value":0}]`,
		},
		"a binding takes annotations": {
			review: "bindings.CREATE", rules: rules("UPDATE", "pods"), more: "includeSubresources: [binding]",
			patch: `{"metadata":{"annotations":{"zone":"a"}},"spec":{"nodeName":"other"}}`,
			want:  `[{"op":"add","path":"/metadata/annotations","value":{"zone":"a"}}]`, warning: "/spec/nodeName were dropped",
		},
		"a new ephemeral container": {
			review: "pods.ephemeralcontainers.UPDATE",
			patch:  `[{"op":"add","path":"/spec/ephemeralContainers/0/workingDir","value":"/"},{"op":"add","path":"/spec/containers/0/workingDir","value":"/"}]`,
			want:   `[{"op":"add","path":"/spec/ephemeralContainers/0/workingDir","value":"/"}]`, warning: "/spec/containers were dropped",
		},
		"resize takes resources": {
			review: "pods.resize.UPDATE",
			patch:  `[{"op":"add","path":"/spec/containers/0/resources/limits/cpu","value":"7"},{"op":"replace","path":"/spec/containers/0/image","value":"x"}]`,
			want:   `[{"op":"replace","path":"/spec/containers/0/resources/limits/cpu","value":"7"}]`, warning: "/spec/containers were dropped",
		},
		"status takes the status": {
			review: "pods.status.UPDATE", more: "includeSubresources: [status]", patch: `{"status":{"message":"m"},"metadata":{"labels":{"a":"b"}}}`,
			want: `[{"op":"add","path":"/status/message","value":"m"}]`, warning: "/metadata/labels were dropped",
		},
		"a Pod's image": {
			review: "pods.UPDATE", patch: `[{"op":"replace","path":"/spec/containers/0/image","value":"x"}]`,
			want: `[{"op":"replace","path":"/spec/containers/0/image","value":"x"}]`,
		},
		"a new key in a Secret": {
			review: "secrets.CREATE", patch: `{"data":{"new":"eA=="}}`, want: `[{"op":"add","path":"/data/new","value":"eA=="}]`,
		},
		"a Secret's value, by opting in": {
			review: "secrets.CREATE", more: "includeSecretValues: true", patch: `{"data":{"password":"eA=="}}`,
			want: `[{"op":"replace","path":"/data/password","value":"eA=="}]`,
		},
		"within writes, without reading there": {
			review: "pods.CREATE", more: "reads: []\nwrites: [/metadata/labels/mine]", patch: `[{"op":"add","path":"/metadata/labels/mine","value":"x"}]`,
			want: `[{"op":"add","path":"/metadata/labels/mine","value":"x"}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.rules == "" {
				test.rules = rules(`"*"`, `"*"`)
			}
			outcome := recorded(t, test.review).Run(decider(t, "m", onChange(test.patch), test.rules, test.more, mutate))
			require.Nil(t, outcome.Refusal)
			assert.Equal(t, test.want, outcome.Patch)
			assert.Equal(t, test.warning != "", len(outcome.Warnings) == 1, outcome.Warnings)
			assert.Contains(t, strings.Join(outcome.Warnings, ""), test.warning)
		})
	}
}

func TestUnusablePatchIsItsDecidersFailure(t *testing.T) {
	const marker = "MARKER"
	for _, test := range []struct{ review, more, patch, cause string }{
		{"pods.CREATE", "", `[{"op":"add","path":"/nowhere/x","value":"MARKER"}]`, `"/nowhere" holds nothing`},
		{"pods.CREATE", "", `[{"op":"remove","path":"/spec/nothing"}]`, "nothing is there"},
		{"pods.CREATE", "", `[{"op":"test","path":"/kind","value":"MARKER"}]`, "differs"},
		{"pods.CREATE", "", `[{"op":"MARKER","path":""}]`, `"op" is not`},
		{"pods.CREATE", "", `{"a":MARKER}`, "invalid JSON"},
		{"pods.CREATE", "includeManagedFields: true", `"MARKER"`, "into a string"},
		{"pods.CREATE", "", `{"spec":{"hostNetwork":"MARKER"}}`, "wrong type"},
		{"pods.CREATE", "", `[{"op":"add","path":"/spec/containers/0/resources/limits/cpu","value":"MARKER"}]`, "wrong type"},
		{"pods.CREATE", "", `[{"op":"add","path":"/spec/containers/-","value":{"name":"MARKER","ports":[{"containerPort":1.5}]}}]`, "wrong type"},
		{"widgets.CREATE", "", `{"metadata":{"labels":{"a":1}}}`, "wrong type"},
		{"widgets.scale.UPDATE", "", `{"spec":{"pool":{"size":"MARKER"}}}`, "wrong type"},
		{"customresourcedefinitions.CREATE", "", `{"spec":{"versions":"MARKER"}}`, "wrong type"},
		{"pods.CREATE", "", `{"metadata":{"labels":{"a":"MARKER!"}}}`, `would refuse "/metadata/labels"`},
		{"widgets.CREATE", "", `{"metadata":{"annotations":{"MARKER!":"a"}}}`, `would refuse "/metadata/annotations"`},
		{"pods.CREATE", "", `{"metadata":{"finalizers":["MARKER"]}}`, `would refuse "/metadata/finalizers"`},
		{"widgets.CREATE", "", `{"metadata":{"ownerReferences":[{"name":"MARKER"}]}}`, `would refuse "/metadata/ownerReferences"`},
		{"deployments.CREATE", "", `{"spec":{"template":{"metadata":{"labels":{"a":"MARKER!"}}}}}`, `would refuse "/spec/template/metadata/labels"`},
		{"pods.CREATE", "", `{"kind":"MARKER"}`, "cannot change"},
		{"pods.CREATE", "", `{"metadata":{"namespace":"MARKER"}}`, "cannot change"},
		{"pods.UPDATE", "", `{"metadata":{"name":"MARKER"}}`, "cannot change"},
		{"pods.UPDATE", "", `{"spec":{"priorityClassName":"MARKER"}}`, "once a Pod exists"},
		{"pods.UPDATE", "", `[{"op":"add","path":"/spec/containers/0/env/-","value":{"name":"MARKER"}}]`, "once a Pod exists"},
		{"secrets.CREATE", "", `[{"op":"copy","from":"/data/password","path":"/metadata/name"}]`, "hidden"},
		{"secrets.CREATE", "", `[{"op":"move","from":"/data","path":"/other"}]`, "hidden"},
		{"secrets.CREATE", "", `[{"op":"test","path":"/data/password","value":"MARKER"}]`, "hidden"},
		{"secrets.CREATE", "", `[{"op":"replace","path":"/data","value":{"password":"","username":""}}]`, "hidden"},
		{"secrets.CREATE", "", `{"data":{"password":null}}`, "hidden"},
		{"secrets.CREATE", "", `{"stringData":{"password":"MARKER"}}`, "hidden"},
		{"widgets.CREATE", "", strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200), "nested more than"},
		{"widgets.CREATE", "", `{"a":[` + strings.Repeat("0,", 200_001) + "0]}", "more than 200000 values"},
		{"widgets.CREATE", "", "{" + wide(10_001) + "}", "more than 10000 operations"},
		{"pods.CREATE", "", `[{"op":"remove","path":"/metadata/managedFields/0"}]`, "hidden"},
		{"pods.CREATE", "reads: [/metadata]", `[{"op":"copy","from":"/spec/containers/0/image","path":"/metadata/labels/x"}]`, "hidden"},
		{"pods.CREATE", "reads: [/spec/containers/1]", `[{"op":"add","path":"/spec/containers/1","value":{}}]`, "hidden"},
		{"pods.CREATE", "writes: [/metadata/labels]", `{"metadata":{"labels":{"a":"b"}},"spec":{"hostname":"MARKER"}}`, "/spec/hostname, outside its writes"},
		{"pods.CREATE", "writes: []", `{"metadata":{"labels":{"a":"b"}}}`, "outside its writes"},
		{"pods.CREATE", "", "[" + strings.Repeat(`{"op":"remove","path":"/x"},`, 10_000) + `{"op":"remove","path":"/x"}]`, "more than 10000 operations"},
		{"pods.CREATE", "", "[" + strings.Repeat(`{"op":"copy","from":"/spec","path":"/spec/containers/-"},`, 40) + `{"op":"remove","path":"/x"}]`, "copies more than"},
	} {
		spec := []string{rules(`"*"`, `"*"`), test.more, mutate}
		outcome := recorded(t, test.review).Run(decider(t, "m", onChange(test.patch), spec...))
		if assert.NotNil(t, outcome.Refusal, test.cause) {
			assert.Equal(t, pipeline.Internal, outcome.Refusal.Code)
			assert.Contains(t, outcome.Refusal.Message, test.cause)
			assert.NotContains(t, outcome.Refusal.Message, marker)
		}
		outcome = recorded(t, test.review).Run(decider(t, "m", onChange(test.patch), append(spec, "failurePolicy: Ignore")...))
		assert.Nil(t, outcome.Refusal)
		assert.Empty(t, outcome.Patch, "a failed mutator's edits are dropped whole")
	}
}

func wide(members int) string {
	var texts []string
	for i := range members {
		texts = append(texts, fmt.Sprintf(`"%d":0`, i))
	}
	return strings.Join(texts, ",")
}

// signs appends its decider's name to a list.
func signs(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	return patch(`[{"op":"add","path":"/spec/containers/0/args/-","value":"`+request.GetDecider()+`"}]`)(ctx, request)
}

func called(outcome *pipeline.Outcome) (names []string) {
	for _, result := range outcome.Results {
		names = append(names, result.Decider.Name)
	}
	return names
}

func TestMutatorsCompose(t *testing.T) {
	pods := rules("CREATE", "pods")
	outcome := recorded(t, "pods.CREATE").Set("/object/spec/containers/0/args", `[]`).Run(
		decider(t, "b", pipelinetest.Answer(signs), pods, mutate),
		decider(t, "z", pipelinetest.Answer(signs), pods, mutate, "priority: -1"),
		decider(t, "a", patch(`{"metadata":{"labels":{"chosen":"yes"}}}`), pods, mutate),
		decider(t, "c", pipelinetest.Answer(signs), pods, mutate, "objectSelector: {matchLabels: {chosen: 'yes'}}"))
	assert.Equal(t, []string{"z", "b", "c"}, outcome.Object.Get("spec", "containers", "0", "args").Strings())
}

func TestMutatorsOnTheSubresourceGoFirst(t *testing.T) {
	outcome := recorded(t, "deployments.scale.UPDATE").Run(
		decider(t, "a", allow(), rules("UPDATE", "deployments"), mutate, "priority: -5"),
		decider(t, "b", patch(`{"spec":{"replicas":42}}`), rules("UPDATE", "deployments/scale"), mutate))
	require.Equal(t, []string{"b", "a"}, called(outcome))
	assert.Equal(t, "42", jsondoc.Trust(outcome.Results[1].Request.GetObject()).Get("spec", "replicas").JSON())
}

func TestReinvocation(t *testing.T) {
	pods, again := rules("CREATE", "pods"), "reinvocationPolicy: IfNeeded"
	label := func(key string) pipelinetest.Answer { return patch(`{"metadata":{"labels":{"` + key + `":"1"}}}`) }
	run := func(deciders ...*pipeline.Decider) []string {
		return called(recorded(t, "pods.CREATE").Run(deciders...))
	}

	assert.Equal(t, []string{"a", "b", "a"}, run(decider(t, "a", label("a"), pods, mutate, again), decider(t, "b", label("b"), pods, mutate, again)))
	assert.Equal(t, []string{"a", "b"}, run(decider(t, "a", label("a"), pods, mutate, again), decider(t, "b", label("a"), pods, mutate)))
	assert.Equal(t, []string{"a", "b"}, run(decider(t, "a", label("a"), pods, mutate), decider(t, "b", label("b"), pods, mutate)))
}

func TestEveryDenialOfMutatorsIsReported(t *testing.T) {
	pods := rules("CREATE", "pods")
	outcome := recorded(t, "pods.CREATE").Run(
		decider(t, "a", deny("one", 0), pods, mutate),
		decider(t, "b", patch(`{"metadata":{"labels":{"a":"b"}}}`), pods, mutate),
		decider(t, "c", deny("two", 0), pods, mutate))
	assert.Equal(t, "a: one; c: two", outcome.Refusal.Message)
	assert.Empty(t, outcome.Patch)
}
