package manifest

import (
	"encoding/json"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/internal/jsondoc"
)

// SpecOf returns a decider's spec, with its defaults.
func SpecOf(d *pipeline.Decider) *jsondoc.Node {
	text, _ := json.Marshal(d.Spec) // it was decoded from JSON
	return jsondoc.Trust(string(text))
}

// FromSpec is the reverse of SpecOf.
func FromSpec(name string, spec *jsondoc.Node) (*pipeline.Decider, error) {
	object, err := jsondoc.From(map[string]any{
		"apiVersion": v1alpha1.APIVersion, "kind": v1alpha1.Kind, "metadata": map[string]string{"name": name}, "spec": spec,
	})
	if err != nil {
		return nil, err
	}
	return Decider(object)
}
