package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/builtin"
	"github.com/postern-dev/postern/gateway/internal/manifest"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Files is a cluster made of manifests. One without a namespace is in "default".
type Files struct {
	objects    map[objectKey]stored
	namespaces map[string]*pb.NamespaceInfo
}

type objectKey struct{ group, resource, namespace, name string }

// stored is text, because a jsondoc.Node cannot be shared between reviews.
type stored struct{ source, text string }

// NewFiles indexes manifests.
func NewFiles(documents []manifest.Document) (*Files, error) {
	plurals := map[schema.GroupKind]string{}
	for _, document := range documents {
		if spec := document.Object.Get("spec"); document.Object.Get("kind").Text() == "CustomResourceDefinition" {
			plurals[schema.GroupKind{Group: spec.Get("group").Text(), Kind: spec.Get("names", "kind").Text()}] = spec.Get("names", "plural").Text()
		}
	}
	f := &Files{objects: map[objectKey]stored{}, namespaces: map[string]*pb.NamespaceInfo{}}
	for _, document := range documents {
		metadata := document.Object.Get("metadata")
		if err := builtin.Check(document.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source, err)
		} else if metadata.Get("name").Text() == "" {
			return nil, fmt.Errorf("%s: metadata.name is missing", document.Source)
		}
		kind := schema.FromAPIVersionAndKind(document.Object.Get("apiVersion").Text(), document.Object.Get("kind").Text())
		guess, _ := meta.UnsafeGuessKindToResource(kind)
		key := objectKey{kind.Group, cmp.Or(plurals[kind.GroupKind()], guess.Resource), cmp.Or(metadata.Get("namespace").Text(), "default"), metadata.Get("name").Text()}
		text := document.Object.JSON()
		if earlier, taken := f.objects[key]; taken && earlier.text != text {
			return nil, fmt.Errorf("%s: %s %q differs from the one in %s", document.Source, kind.Kind, key.name, earlier.source)
		}
		f.objects[key] = stored{document.Source, text}
		if key.group == "" && key.resource == "namespaces" {
			f.namespaces[key.name] = admit.DescribeNamespace(key.name, document.Object)
		}
	}
	return f, nil
}

// Get implements admit.Cluster. Files cannot tell that an object is gone, so a
// missing one is a failed lookup.
func (f *Files) Get(_ context.Context, resource *pb.Resource, namespace, name string) (*jsondoc.Node, error) {
	if object, ok := f.objects[objectKey{resource.GetGroup(), resource.GetResource(), cmp.Or(namespace, "default"), name}]; ok {
		return jsondoc.Trust(object.text), nil
	}
	if resource.GetGroup() == "" && resource.GetResource() == "namespaces" {
		return jsondoc.NewObject(), nil
	}
	return nil, fmt.Errorf("%s %q is not among the --objects", resource.GetResource(), strings.TrimPrefix(namespace+"/"+name, "/"))
}

// CachedNamespace implements admit.Cluster.
func (f *Files) CachedNamespace(name string) *pb.NamespaceInfo {
	if namespace := f.namespaces[name]; namespace != nil {
		return namespace
	}
	return admit.DescribeNamespace(name, nil)
}

// LoadFiles indexes the manifests in a file or folder.
func LoadFiles(path string) (*Files, error) {
	documents, err := manifest.ReadPath(path)
	if err != nil {
		return nil, err
	}
	return NewFiles(documents)
}
