package stock_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/stock"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

func TestEvictionGuard(t *testing.T) {
	guard := stock.Handlers()["eviction-guard"]
	pod := func(phase, evictable string) string {
		return `{apiVersion: v1, kind: Pod, status: {phase: ` + phase + `},
			metadata: {name: db-0, namespace: shop, annotations: {postern.dev/evictable: "` + evictable + `"}}}`
	}
	const held = "denied: Pod shop/db-0 is held until it finishes or is annotated postern.dev/evictable=true"
	for pod, want := range map[string]string{
		pod("Running", ""): held, pod("Pending", ""): held, pod("Unknown", "false"): held,
		pod("Running", "true"): "allowed", pod("Succeeded", ""): "allowed", pod("Failed", ""): "allowed",
	} {
		evict := decidertest.Evict(pod)
		for _, req := range []decidertest.Request{evict, evict.OnSubresource(), evict.DryRun()} {
			assert.Equal(t, want, decidertest.Run(t, guard, req).String(), pod)
		}
		assert.True(t, decidertest.Run(t, guard, decidertest.Delete(pod)).Allowed)
		assert.True(t, decidertest.Run(t, guard, decidertest.Create(pod)).Allowed)
	}

	out := decidertest.Run(t, guard, decidertest.Evict(pod("Running", "")).WithParams("message: 100% busy"))
	assert.Equal(t, "denied: 100% busy", out.String())
	assert.Equal(t, decider.RetryLater, out.Reason)
}

func TestAnEvictionCannotReleaseItself(t *testing.T) {
	eviction := &posternv1.DecisionRequest{
		Handler: "eviction-guard", Subresource: "eviction",
		Object: `{"metadata":{"annotations":{"postern.dev/evictable":"true"}}}`,
	}
	_, err := stock.Handlers().Decide(t.Context(), eviction)
	assert.ErrorContains(t, err, "without its Pod")

	eviction.Parent = `{}`
	response, _ := stock.Handlers().Decide(t.Context(), eviction)
	assert.NotNil(t, response.GetDeny())
}
