package builtin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/postern-dev/postern/internal/kube"
)

func TestKubernetesOwnGroupsAreNotCustom(t *testing.T) {
	for kind := range scheme.Scheme.AllKnownTypes() {
		assert.False(t, kube.IsCustom(kind.Group), kind.Group)
	}
	assert.True(t, kube.IsCustom("gateway.networking.k8s.io") && kube.IsCustom("example.com"))
}
