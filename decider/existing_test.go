package decider_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
)

func TestTolerate(t *testing.T) {
	widget := func(spec string) string { return `{apiVersion: example.com/v1, kind: Widget, spec: {` + spec + `}}` }
	update := func(old, spec string) decidertest.Request { return decidertest.Update(widget(old), widget(spec)) }
	handler := decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		if !req.Tolerate("bad image", "spec", "image") {
			return decider.Deny("bad image")
		}
		return decider.Allow()
	})
	for i, req := range []decidertest.Request{
		update("image: a", "image: a, other: 1"),
		update("replicas: 2", "replicas: 1"),
		update("pools: [{maxReplicas: 2}]", "pools: [{maxReplicas: 1}]"),
		update("", "suspend: true"),
		decidertest.Scale(widget("size: 2"), 0, "spec", "size"),
	} {
		assert.Equal(t, []string{"existing violation: bad image"}, decidertest.Run(t, handler, req).Warnings, i)
	}
	for i, req := range []decidertest.Request{
		decidertest.Create(widget("")),
		update("image: a", "image: b"),
		update("replicas: 2", "replicas: 3"),
		update("replicas: 0", ""),
		update("", "parallelism: 2"),
		update("suspend: true", "suspend: false"),
		decidertest.Scale(widget("size: 2"), 3, "spec", "size"),
	} {
		assert.Equal(t, "denied: bad image", decidertest.Run(t, handler, req).String(), i)
	}
}
