package subresource

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// withReplicas returns a Scale that spells out its count. The API server omits a
// zero, and sends the lowest int32 for a custom resource whose count is unset.
func withReplicas(scale *jsondoc.Node) (*jsondoc.Node, error) {
	count := scale.Get("spec", "replicas")
	if value, _ := count.Int(); count.Exists() && value != math.MinInt32 {
		return scale, nil
	}
	scale = scale.Clone()
	return scale, scale.Set(jsondoc.NewInt(0), "spec", "replicas")
}

func scaledParent(r Request) (*jsondoc.Node, error) {
	parent := r.Parent.Clone()
	return parent, parent.Set(r.Object.Get("spec", "replicas"), r.field...)
}

func takeReplicas(r Request, edited *jsondoc.Node) error {
	count := edited.Get(r.field...)
	if !count.Exists() {
		return nil // a Scale cannot unset the count
	}
	return r.Object.Set(count, "spec", "replicas")
}

// replicaPath returns where the parent of a Scale keeps its count.
func replicaPath(resource *pb.Resource, definitions Definitions) (jsondoc.Path, error) {
	name, usual := resource.GetResource()+"."+resource.GetGroup(), jsondoc.Path{"spec", "replicas"}
	if !kube.IsCustom(resource.GetGroup()) {
		return usual, nil
	}
	definition, err := definitions(name)
	if err != nil {
		return nil, fmt.Errorf("reading CustomResourceDefinition %s for its replica path: %w", name, err)
	} else if definition == nil { // so an aggregated API server has the parent
		return usual, nil
	}
	path := definition.Get("spec", "versions").Named(resource.GetVersion()).Get("subresources", "scale", "specReplicasPath").Text()
	if path == "" {
		return nil, fmt.Errorf("CustomResourceDefinition %s has no specReplicasPath in version %s", name, resource.GetVersion())
	}
	return strings.Split(strings.TrimPrefix(path, "."), "."), nil
}

// InferDefinition returns as much of a CustomResourceDefinition as a projected request
// shows: the count is at the one place that it has changed.
func InferDefinition(projected *pb.DecisionRequest) (*jsondoc.Node, error) {
	path := append(jsondoc.Changes(jsondoc.Trust(projected.GetOldObject()), jsondoc.Trust(projected.GetObject())), jsondoc.Path{"spec", "replicas"})[0]
	scale := map[string]string{"specReplicasPath": "." + strings.Join(path, ".")}
	version := map[string]any{"name": projected.GetResource().GetVersion(), "subresources": map[string]any{"scale": scale}}
	return jsondoc.From(map[string]any{"spec": map[string]any{"versions": []any{version}}})
}

func hasReplicas(spec *pb.ReviewRequest) bool { return spec.Replicas != nil }

func currentScale(resource *pb.Resource, r Request) error {
	count, isSet := r.Parent.Get(r.field...).Int()
	if !isSet && !kube.IsCustom(resource.GetGroup()) {
		count = 1 // the default of every built-in workload
	}
	running, _ := r.Parent.Get("status", "replicas").Int()
	return errors.Join(set(r.Object, count, "spec", "replicas"), set(r.Object, running, "status", "replicas"))
}

func fillScale(spec *pb.ReviewRequest, r Request, blank bool) error {
	switch {
	case spec.GetReplicas() < 0:
		return errors.New("replicas cannot be negative")
	case hasReplicas(spec):
		return set(r.Object, spec.GetReplicas(), "spec", "replicas")
	case blank:
		return errors.New("a scale needs the new number of replicas")
	}
	return nil
}
