// Package builtin knows the Go types of Kubernetes' own kinds.
package builtin

import (
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// CheckTypes says whether the API server could decode the values that a patch
// has put into an object. Of a custom resource it knows only the metadata.
func CheckTypes(kind *pb.Kind, patched *jsondoc.Node, patch jsondoc.Patch) error {
	gvk := schema.GroupVersionKind{Group: kind.GetGroup(), Version: kind.GetVersion(), Kind: kind.GetKind()}
	for _, op := range patch {
		// The decoder's own error may quote the value.
		if op.Value != nil && kubejson.Unmarshal([]byte(alone(patched, op.Path, op.Value)), emptyObject(gvk)) != nil {
			return fmt.Errorf("the value at %q has the wrong type or form for a %s", op.Path, gvk.Kind)
		}
	}
	return nil
}

func emptyObject(gvk schema.GroupVersionKind) any {
	if scheme.Scheme.Recognizes(gvk) {
		if object, err := scheme.Scheme.New(gvk); err == nil {
			return object
		}
	}
	if gvk == apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
		return new(apiextensionsv1.CustomResourceDefinition)
	}
	return new(metav1.PartialObjectMetadata)
}

// alone returns a document that holds one value where it stands in doc, so that
// a check costs what the value does and not what the object does.
func alone(doc *jsondoc.Node, path jsondoc.Path, value *jsondoc.Node) string {
	var opening, closing string
	for _, step := range path {
		if doc.Kind() == jsondoc.Array {
			opening, closing = opening+"[", "]"+closing
		} else {
			opening, closing = opening+"{"+jsondoc.NewString(step).JSON()+":", "}"+closing
		}
		doc = doc.Get(step)
	}
	return opening + value.JSON() + closing
}
