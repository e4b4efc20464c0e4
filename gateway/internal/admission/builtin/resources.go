package builtin

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"

	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Resource returns the plural of a built-in resource given in either number, and the
// groups that have it.
func Resource(name string) (plural string, groups []string) {
	for kind := range scheme.Scheme.AllKnownTypes() {
		if len(name) < len(kind.Kind) || len(name) > len(kind.Kind)+len("es") || kind.Version != "v1" {
			continue
		}
		if many, one := meta.UnsafeGuessKindToResource(kind); many.Resource == name || one.Resource == name {
			plural, groups = many.Resource, append(groups, kind.Group)
		}
	}
	slices.Sort(groups)
	return plural, groups
}

// Definitions is the resource of CustomResourceDefinitions.
func Definitions() *pb.Resource {
	return &pb.Resource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// ReachesWebhooks reports whether the API server sends a group's objects to webhooks.
func ReachesWebhooks(group string) bool { return group != "admissionregistration.k8s.io" }
