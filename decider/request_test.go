package decider_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
)

// received returns the request as a handler gets it.
func received(t *testing.T, req decidertest.Request) (got *decider.Request) {
	t.Helper()
	decidertest.Run(t, decider.Func(func(_ context.Context, r *decider.Request) decider.Result {
		got = r
		return decider.Allow()
	}), req)
	return got
}

const dbPod = `{apiVersion: v1, kind: Pod, metadata: {name: db-0, namespace: shop, labels: {role: primary}}}`

func TestDeleteHandsOverTheObjectThatExists(t *testing.T) {
	req := received(t, decidertest.Delete(dbPod).As("ana", "dba").DryRun())
	assert.Equal(t, decider.Delete, req.Operation)
	assert.Equal(t, "primary", req.Object().Label("role"))
	assert.Equal(t, "primary", req.OldObject().Label("role"))
	assert.False(t, req.Parent().Exists())
	assert.False(t, req.IsEviction())
	assert.True(t, req.DryRun)
	assert.True(t, req.User.InGroup("dba"))
	assert.Equal(t, "shop/db-0 by ana", req.Namespace+"/"+req.Name+" by "+req.User.Name)
}

func TestTheParentOfAnEvictionIsThePod(t *testing.T) {
	projected, direct := received(t, decidertest.Evict(dbPod)), received(t, decidertest.Evict(dbPod).OnSubresource())
	for _, req := range []*decider.Request{projected, direct} {
		assert.True(t, req.IsEviction())
		assert.Equal(t, "primary", req.Parent().Label("role"))
	}
	assert.Equal(t, "Eviction", projected.ViaObject().Get("kind").Text())
	assert.Equal(t, "Eviction", direct.Object().Get("kind").Text())
}

func TestDisplayName(t *testing.T) {
	for metadata, want := range map[string]string{"name: a, generateName: b-": "a", "generateName: job-": "job-*", "": "(unnamed)"} {
		assert.Equal(t, want, received(t, decidertest.Create("{apiVersion: v1, kind: Pod, metadata: {"+metadata+"}}")).DisplayName())
	}
}

func TestChanged(t *testing.T) {
	req := received(t, decidertest.Update(`{apiVersion: v1, kind: X, a/b: {c: 1}}`, `{apiVersion: v1, kind: X, a/b: {c: 2}}`))
	assert.Equal(t, []string{"/a~1b/c"}, req.Changes())
	assert.True(t, req.Changed("a/b"))
	assert.True(t, req.Changed("a/b", "c", "d"))
	assert.False(t, req.Changed("a"))
	assert.False(t, req.Changed("a/b", "cc"))
}

func TestContainers(t *testing.T) {
	const spec = `{containers: [{name: c}], initContainers: [{name: i}], ephemeralContainers: [{name: e}]}`
	for field, shape := range map[string]string{
		"spec":                                "spec: %s",
		"spec.template.spec":                  "spec: {template: {spec: %s}}",
		"spec.jobTemplate.spec.template.spec": "spec: {jobTemplate: {spec: {template: {spec: %s}}}}",
		"template.spec":                       "template: {spec: %s}",
	} {
		var got []string
		for c := range received(t, decidertest.Create(fmt.Sprintf("{apiVersion: v1, kind: X, "+shape+"}", spec))).Object().Containers() {
			got = append(got, c.Get("name").Text()+" "+c.Field())
		}
		assert.Equal(t, []string{"i " + field + ".initContainers[0]", "c " + field + ".containers[0]", "e " + field + ".ephemeralContainers[0]"}, got)
	}
	assert.False(t, received(t, decidertest.Create(`{apiVersion: v1, kind: Service, spec: {ports: []}}`)).Object().PodSpec().Exists())
}

func TestDecode(t *testing.T) {
	object := received(t, decidertest.Create(`{"apiVersion":"v1","kind":"Pod",
		"metadata":{"name":"web","NAME":"other","labels":{"x.io/y":12345}},
		"spec":{"future":1,"activeDeadlineSeconds":9007199254740993}}`)).Object()

	var spec corev1.PodSpec
	require.NoError(t, object.Get("spec").Decode(&spec))
	assert.Equal(t, int64(9007199254740993), *spec.ActiveDeadlineSeconds)

	var named struct {
		Name string `json:"name"`
	}
	require.NoError(t, object.Get("metadata").Decode(&named))
	assert.Equal(t, "web", named.Name)

	assert.EqualError(t, object.Decode(new(corev1.Pod)), "metadata.labels[x.io/y] is a number that does not decode as string")
}
