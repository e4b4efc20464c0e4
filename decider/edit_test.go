package decider_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// oddPod has fields that corev1.Pod lacks, and values that it would respell.
const oddPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":null,"annotations":{"a":"1"}},"spec":{
	"future":{"id":9223372036854775807},"hostNetwork":false,"activeDeadlineSeconds":9007199254740993,
	"tolerations":[{"key":"a","future":1},{"key":"b","effect":"NoSchedule","future":2}],
	"containers":[
		{"name":"app","image":"app:1","future":"a","resources":{"limits":{"memory":"1024Mi","cpu":0.5}},
		 "env":[{"name":"TOKEN","valueFrom":{"secretKeyRef":{"name":"s","key":"k"}},"future":true}]},
		{"name":"log","image":"log:1","future":"b"}]}}`

func mutator(edit func(object decider.Value)) decider.Handler {
	return decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		edit(req.Object())
		return decider.Allow()
	})
}

func typed(change func(*corev1.Pod)) func(decider.Value) {
	return func(pod decider.Value) { decider.Edit(pod, change) }
}

func TestEditsYieldMinimalPatches(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(pod decider.Value)
		want string
	}{
		"reading":               {func(pod decider.Value) { _ = slices.Collect(pod.Containers()) }, ``},
		"setting what is there": {func(pod decider.Value) { pod.Get("metadata", "name").Set("web") }, ``},
		"setting and undoing": {func(pod decider.Value) {
			pod.Get("spec", "x").Set(1)
			pod.Get("spec", "x").Delete()
		}, ``},
		"deleting what is absent": {func(pod decider.Value) { pod.Get("status", "phase").Delete() }, ``},
		"false is not absent":     {func(pod decider.Value) { pod.Get("spec", "hostNetwork").SetIfAbsent(true) }, ``},
		"a key that needs escaping": {func(pod decider.Value) { pod.Get("metadata", "annotations", "x.io/~y").Set("2") },
			`[{"op":"add","path":"/metadata/annotations/x.io~1~0y","value":"2"}]`},
		"a missing parent": {func(pod decider.Value) { pod.Get("status", "a", "b").SetIfAbsent(int64(1<<63 - 1)) },
			`[{"op":"add","path":"/status","value":{"a":{"b":9223372036854775807}}}]`},
		"a null parent": {func(pod decider.Value) { pod.Get("metadata", "labels", "a").Set(pod.Get("metadata", "name")) },
			`[{"op":"replace","path":"/metadata/labels","value":{"a":"web"}}]`},
		"invalid UTF-8": {func(pod decider.Value) { pod.Get("k\xff").Set("v\xff") },
			"[{\"op\":\"add\",\"path\":\"/k\uFFFD\",\"value\":\"v\uFFFD\"}]"},
		"deleting while ranging": {func(pod decider.Value) {
			for item := range pod.Get("spec", "tolerations").Items() {
				item.Delete()
			}
		}, `[{"op":"remove","path":"/spec/tolerations/1"},{"op":"remove","path":"/spec/tolerations/0"}]`},
		"append if absent": {func(pod decider.Value) {
			for c := range pod.Containers() {
				c.Get("env").AppendIfAbsent(corev1.EnvVar{Name: "TOKEN", Value: "x"})
			}
			pod.Get("spec", "tolerations").AppendIfAbsent(map[string]any{"key": "a", "future": 1})
		}, `[{"op":"add","path":"/spec/containers/1/env","value":[{"name":"TOKEN","value":"x"}]}]`},
		"upsert replaces known fields and keeps the others": {func(pod decider.Value) {
			pod.PodSpec().Get("containers").Named("app").Get("env").Upsert(corev1.EnvVar{Name: "TOKEN", Value: "x"})
		}, `[{"op":"remove","path":"/spec/containers/0/env/0/valueFrom"},{"op":"add","path":"/spec/containers/0/env/0/value","value":"x"}]`},
		"upsert appends": {func(pod decider.Value) { pod.Get("spec", "volumes").Upsert(map[string]string{"name": "v"}) },
			`[{"op":"add","path":"/spec/volumes","value":[{"name":"v"}]}]`},

		"typed, no change": {typed(func(*corev1.Pod) {}), ``},
		"typed, the same quantity": {typed(func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Limits["memory"] = resource.MustParse("1Gi")
		}), ``},
		"typed, one field": {typed(func(p *corev1.Pod) { *p.Spec.ActiveDeadlineSeconds += 2 }),
			`[{"op":"replace","path":"/spec/activeDeadlineSeconds","value":9007199254740995}]`},
		"typed, below a parent that only the type has": {typed(func(p *corev1.Pod) {
			p.Spec.Containers[1].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("1")}
		}), `[{"op":"add","path":"/spec/containers/1/resources","value":{"limits":{"cpu":"1"}}}]`},
		"typed, an item in front": {typed(func(p *corev1.Pod) {
			p.Spec.Containers = slices.Insert(p.Spec.Containers, 0, corev1.Container{Name: "proxy"})
		}), `[{"op":"add","path":"/spec/containers/0","value":{"name":"proxy","resources":{}}}]`},
		"typed, a rename": {typed(func(p *corev1.Pod) { p.Spec.Containers[1].Name = "logs" }),
			`[{"op":"replace","path":"/spec/containers/1/name","value":"logs"}]`},
		"typed, part of the object": {func(pod decider.Value) {
			decider.Edit(pod.Get("spec", "securityContext"), func(s *corev1.PodSecurityContext) { s.RunAsNonRoot = new(true) })
			decider.Edit(pod.Get("spec", "affinity"), func(*corev1.Affinity) {})
		}, `[{"op":"add","path":"/spec/securityContext","value":{"runAsNonRoot":true}}]`},
	} {
		t.Run(name, func(t *testing.T) {
			out := decidertest.Run(t, mutator(c.edit), decidertest.Create(oddPod))
			assert.True(t, out.Allowed)
			assert.Equal(t, c.want, out.Patch)
		})
	}
}

func TestUnknownFieldsFollowTheirItems(t *testing.T) {
	out := decidertest.Run(t, mutator(typed(func(p *corev1.Pod) {
		slices.Reverse(p.Spec.Containers)
		p.Spec.Containers[0].Image = "log:2"
		p.Spec.Containers[1] = corev1.Container{Name: "other"}
		p.Spec.Tolerations = p.Spec.Tolerations[1:]
		p.Spec.Tolerations[0].Effect = "NoExecute"
	})), decidertest.Create(oddPod))
	spec := out.Object.Get("spec")
	assert.JSONEq(t, `[{"name":"log","image":"log:2","future":"b"},{"name":"other","resources":{}}]`, spec.Get("containers").JSON())
	assert.JSONEq(t, `[{"key":"b","effect":"NoExecute","future":2}]`, spec.Get("tolerations").JSON())
	assert.Equal(t, "9223372036854775807", spec.Get("future", "id").JSON())
}

func TestValuesFollowTheirItems(t *testing.T) {
	out := decidertest.Run(t, mutator(func(pod decider.Value) {
		containers := slices.Collect(pod.Containers())
		image := containers[1].Get("image")
		containers[0].Delete()
		assert.Equal(t, "spec.containers[0].image", image.Field())
		decider.Edit(pod, func(p *corev1.Pod) {
			p.Spec.Containers = slices.Insert(p.Spec.Containers, 0, corev1.Container{Name: "a"}, corev1.Container{Name: "b"})
		})
		image.Set("log:2")
		assert.Equal(t, "log:2", containers[1].Get("image").Text())
		assert.False(t, containers[0].Exists())
	}), decidertest.Create(oddPod))
	assert.Equal(t, "log:2", out.Object.Get("spec", "containers").Named("log").Get("image").Text())
}

func TestABadEditIsAFailure(t *testing.T) {
	for want, edit := range map[string]func(*decider.Request){
		"cannot edit metadata.name.x: ":     func(r *decider.Request) { r.Object().Get("metadata", "name", "x").Set(1) },
		"cannot edit spec.containers.5.x: ": func(r *decider.Request) { r.Object().Get("spec", "containers", "5", "x").Set(1) },
		"cannot edit spec: cannot append":   func(r *decider.Request) { r.Object().Get("spec").Append(1) },
		"cannot edit x: json":               func(r *decider.Request) { r.Object().Get("x").Set(make(chan int)) },
		"cannot edit y: json":               func(r *decider.Request) { r.Object().Get("y").Set(r.Object().Get("absent")) },
		"the item has no name":              func(r *decider.Request) { r.Object().Get("x").Upsert(corev1.EnvVar{}) },
		"object: it cannot be removed":      func(r *decider.Request) { r.Object().Delete() },
		"old_object is read-only":           func(r *decider.Request) { r.OldObject().Get("x").Set(1) },
		"parent is read-only":               func(r *decider.Request) { r.Parent().Get("x").Set(1) },
		"spec.volumes[name=v].x: it is not there": func(r *decider.Request) {
			r.Object().Get("spec", "volumes").Named("v").Get("x").Set(1)
		},
		"spec.containers[0].image: it is not there": func(r *decider.Request) {
			gone := r.Object().Get("spec", "containers", "0")
			gone.Delete()
			gone.Get("image").Set("x")
		},
		"metadata.name is a string that does not decode as int": func(r *decider.Request) {
			decider.Edit(r.Object().Get("metadata", "name"), func(*int) {})
		},
	} {
		handler := func(verdict decider.Result) decider.Handler {
			return decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
				edit(req)
				req.Object().Get("fine").Set(true)
				return verdict
			})
		}
		_, err := decidertest.Try(t.Context(), handler(decider.Allow()), decidertest.Update(oddPod, oddPod))
		assert.ErrorContains(t, err, want)

		out := decidertest.Run(t, handler(decider.Deny("no")), decidertest.Update(oddPod, oddPod))
		assert.Equal(t, "denied: no", out.String())
		require.Len(t, out.Warnings, 1)
		assert.Contains(t, out.Warnings[0], want)
	}
}

func TestEditsWhereNoPatchIsPossible(t *testing.T) {
	handler := mutator(func(pod decider.Value) { pod.Get("metadata", "labels", "a").Set(pod.Get("metadata", "name").Text()) })

	out := decidertest.Run(t, handler, decidertest.Delete(oddPod))
	assert.Equal(t, "allowed", out.String())
	assert.Equal(t, []string{"edits were dropped: the object is being deleted"}, out.Warnings)

	_, err := decider.Handlers{"h": handler}.Decide(t.Context(), &posternv1.DecisionRequest{Phase: posternv1.Phase_PHASE_VALIDATE, Object: oddPod})
	assert.ErrorContains(t, err, "needs phase: Mutate")
}
