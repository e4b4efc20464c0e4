package pipeline_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
)

func TestSecretsAreBlankedButTheirChangesListed(t *testing.T) {
	const lastApplied = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration"
	c := recorded(t, "secrets.CREATE").Set("/operation", `"UPDATE"`).Set("/object/data/password", `"MARKER1"`).Set("/object"+lastApplied, `"MARKER"`)
	c.Set("/oldObject", c.Review.Get("request", "object").JSON()).Set("/object/data/password", `"MARKER2"`).Set("/object/stringData/x", `"MARKER"`)

	secrets := rules("UPDATE", "secrets")
	outcome := c.Run(decider(t, "a", allow(), secrets, "includeSecretValues: true"), decider(t, "b", allow(), secrets))
	assert.Contains(t, outcome.Results[0].Request.GetObject(), "MARKER2")
	assert.NotContains(t, outcome.Results[1].Request.String(), "MARKER")
	assert.Equal(t, []string{"/data/password", "/stringData/x"}, outcome.Results[1].Request.GetChanges())
}

func TestTokensAreBlanked(t *testing.T) {
	for resource, c := range map[string]*pipelinetest.Case{
		"serviceaccounts/token": recorded(t, "serviceaccounts.token.CREATE").Set("/object/status/token", `"MARKER"`),
		"tokenreviews": recorded(t, "subjectaccessreviews.CREATE").Set("/object/spec/token", `"MARKER"`).
			Set("/resource", `{"group":"authentication.k8s.io","version":"v1","resource":"tokenreviews"}`),
	} {
		assert.Contains(t, c.Seen(rules("CREATE", resource), "includeSecretValues: true").GetObject(), "MARKER")
		assert.NotContains(t, c.Seen(rules("CREATE", resource)).String(), "MARKER")
	}
}

func TestManagedFieldsByOptingIn(t *testing.T) {
	c := recorded(t, "pods.exec.CONNECT")
	assert.NotContains(t, c.Seen(rules("CONNECT", "pods/exec")).GetParent(), "managedFields")
	assert.Contains(t, c.Seen(rules("CONNECT", "pods/exec"), "includeManagedFields: true").GetParent(), "managedFields")
}

func TestReadsNarrowEveryObject(t *testing.T) {
	const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p","labels":{"open":"1","MARKER":"1"}},
		"spec":{"nodeName":"MARKER","containers":[{"name":"MARKER"},{"name":"MARKER","image":"nginx"}]}}`
	const visible = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p","labels":{"open":"1"}},"spec":{"containers":[null,{"image":"nginx"}]}}`
	const reads = "reads: [/metadata/labels/open, /spec/containers/1/image]"

	c := recorded(t, "pods.resize.UPDATE").Set("/object", pod).Set("/oldObject", pod).Set("/oldObject/metadata/labels/MARKER", `"0"`).Set("/oldObject/status/MARKER", `1`)
	projected, direct := c.Seen(rules("UPDATE", "pods"), reads), c.Seen(rules("UPDATE", "pods/resize"), reads)
	for _, text := range []string{projected.GetObject(), projected.GetOldObject(), projected.GetVia().GetObject(), direct.GetParent()} {
		assert.JSONEq(t, visible, text)
	}
	assert.NotContains(t, projected.String(), "MARKER")
	assert.Equal(t, []string{"", "/metadata/labels"}, projected.GetChanges(), "it learns that something changed, not what")
}

func TestChangesStaySmall(t *testing.T) {
	changes := func(spec string) []string {
		c := recorded(t, "widgets.UPDATE.equivalent").Set("/oldObject/spec", `{"list":[1]}`).Set("/object/spec", spec).Set("/object/metadata/labels/a", `"b"`)
		return c.Seen(rules("UPDATE", "widgets")).GetChanges()
	}
	long := strings.Repeat("k", 100_000)
	assert.Equal(t, []string{"/metadata/labels/a", "/spec/" + long}, changes(`{"list":[1],"`+long+`":{`+wide(6000)+`}}`))
	assert.Equal(t, []string{"/metadata/labels/a", "/spec/list"}, changes(`{"list":[`+strings.Repeat("0,", 1_000_000)+`0]}`))
	assert.Len(t, changes(`{"list":[1],"some":{`+wide(500)+`}}`), 501)
}
