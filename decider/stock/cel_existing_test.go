package stock_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/stock"
)

func TestCELToleratesOnlyAViolationThatTheUpdateLeavesAlone(t *testing.T) {
	const (
		stored = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, labels: {team: a}},
  spec: {replicas: 2, paused: false, init: [{image: ok}], containers: [{name: a, image: bad}, {name: b, image: ok}]}}`
		fewer, more, relabel = "replicas: 2>replicas: 0", "replicas: 2>replicas: 3", "team: a>team: b"
		worse, rename        = "name: b, image: ok>name: b, image: bad", "name: b>name: c"
		images               = "object.spec.containers.all(c, c.image == 'ok')"
		owner                = "has(object.metadata.labels.owner)"
	)
	for _, c := range []struct {
		expression      string
		passes, refused []string
	}{
		{owner, []string{fewer, relabel, worse}, []string{more}},
		{"object.metadata.labels.owner != ''", []string{fewer, relabel}, []string{more}}, // an error
		{"'owner' in object.metadata.?labels.orValue({})", []string{fewer, relabel}, nil},
		{"object == null || request.operation == 'DELETE' || object.metadata.?labels[?'owner'].hasValue()", []string{fewer, relabel}, nil},
		{"request.namespace == 'a' || " + owner, []string{fewer}, nil},
		{owner + " && has(object.metadata.labels.team)", []string{fewer, relabel}, []string{"team: a>other: a"}},
		{"object.metadata.labels.all(k, object.metadata.labels[k] == 'ok')", []string{fewer}, []string{relabel}},
		{images, []string{fewer, rename}, []string{more, worse, "containers: [>containers: [{name: c, image: bad}, "}},
		{"(object.spec.containers + object.spec.init).all(c, c.image == 'ok')", []string{rename}, []string{worse, "init: [{image: ok>init: [{image: bad"}},
		{"object.spec.containers.all(i, c, c.image == 'ok')", []string{rename}, []string{worse}},
		{"object.spec.containers.map(c, c.image).all(image, image == 'ok')", []string{rename}, []string{worse}},
		{"object.spec.containers.filter(c, c.name != '').all(c, c.image == 'ok')", []string{fewer}, []string{worse}},
		{"object.spec.?containers.optMap(list, list.all(c, c.image == 'ok')).orValue(true)", []string{fewer}, []string{worse}},
		{"[object.spec].all(object, object.containers.all(c, c.image == 'ok'))", []string{relabel}, []string{worse}},
		{"{'name': 'c', 'image': 'ok'} in object.spec.containers", []string{fewer}, []string{worse}},
		{"object.spec.replicas < 0", []string{relabel}, []string{fewer}},
		// These are about the change, and not about the object.
		{"false", nil, []string{fewer}},
		{"object == null", nil, []string{fewer}},
		{"request.operation == 'CREATE' || " + owner, nil, []string{fewer}},
		{"request.userInfo.username == 'root' || " + owner, nil, []string{fewer}},
		{"has(oldObject.metadata.labels.owner)", nil, []string{fewer}},
		{"size(changes) == 0 || " + owner, nil, []string{fewer}},
	} {
		try := func(change, params string) (decidertest.Outcome, bool) {
			old, replacement, _ := strings.Cut(change, ">")
			update := decidertest.Update(stored, strings.Replace(stored, old, replacement, 1))
			out, err := decidertest.Try(t.Context(), stock.Handlers()["cel"], update.WithParams(fmt.Sprintf("{validations: [{expression: %q, message: broken}], %s}", c.expression, params)))
			if err != nil {
				assert.ErrorContains(t, err, "no such key: owner")
			}
			return out, err == nil && out.String() == "allowed"
		}
		for _, change := range c.passes {
			out, allowed := try(change, "")
			assert.True(t, allowed, "%s: %s", c.expression, change)
			assert.Equal(t, []string{"existing violation: broken"}, out.Warnings)
			_, allowed = try(change, "existingViolations: Deny")
			assert.False(t, allowed, "%s: %s, under Deny", c.expression, change)
		}
		for _, change := range c.refused {
			_, allowed := try(change, "")
			assert.False(t, allowed, "%s: %s", c.expression, change)
		}
	}
	assert.ErrorContains(t, stock.Handlers().Check("cel", `{"validations": [{"expression": "true"}], "existingViolations": "allow"}`), `existingViolations: "allow" is not Allow or Deny`)
}
