package subresource

import (
	"math"

	"github.com/postern-dev/postern/decider/jsondoc"
)

// WithReplicas returns a Scale that spells out its count. The API server omits a
// zero, and sends the lowest int32 for a custom resource whose count is unset.
func WithReplicas(scale *jsondoc.Node) (*jsondoc.Node, error) {
	count := scale.Get("spec", "replicas")
	if value, _ := count.Int(); count.Exists() && value != math.MinInt32 {
		return scale, nil
	}
	scale = scale.Clone()
	return scale, scale.Set(jsondoc.NewInt(0), "spec", "replicas")
}

func scaledParent(r Request) (*jsondoc.Node, error) {
	parent := r.Parent.Clone()
	return parent, parent.Set(r.Object.Get("spec", "replicas"), r.ReplicaPath...)
}

func takeReplicas(r Request, edited *jsondoc.Node) error {
	count := edited.Get(r.ReplicaPath...)
	if !count.Exists() {
		return nil // a Scale cannot unset the count
	}
	return r.Object.Set(count, "spec", "replicas")
}
