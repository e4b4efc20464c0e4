package pipelinetest

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// Users. The name of a built-in controller's ServiceAccount completes Controller.
const (
	Kubelet    = "system:node:worker"
	Controller = "system:serviceaccount:kube-system:"
)

// Write returns the case of a write in the namespace shop, to a resource such as
// deployments.apps/status. The objects are YAML. Without the old one it is a CREATE, and
// without the new one a DELETE.
func Write(t testing.TB, user, resource, old, object string) *Case {
	t.Helper()
	asJSON := func(text string) string {
		data, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		return string(data)
	}
	resource, sub, _ := strings.Cut(resource, "/")
	resource, group, _ := strings.Cut(resource, ".")
	operation, groups, subject := "UPDATE", "[]", jsondoc.Trust(asJSON(cmp.Or(object, old)))
	if old == "" {
		operation = "CREATE"
	} else if object == "" {
		operation = "DELETE"
	}
	if user == Kubelet {
		groups = `["system:nodes"]`
	}
	c := Recorded(t, "pods.CREATE")
	for pointer, value := range map[string]string{
		"/operation": operation, "/subResource": sub, "/name": subject.Get("metadata", "name").Text(), "/userInfo/username": user,
		"/resource/group": group, "/resource/resource": resource, "/kind/group": group, "/kind/kind": cmp.Or(subject.Get("kind").Text(), "Object"),
	} {
		c.Set(pointer, fmt.Sprintf("%q", value))
	}
	return c.Set("/userInfo/groups", groups).Set("/oldObject", asJSON(old)).Set("/object", asJSON(object))
}
