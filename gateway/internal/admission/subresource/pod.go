package subresource

import (
	"cmp"
	"errors"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// boundPod does what the API server does with a Binding. That copies the labels too
// since 1.35; to show them on older versions errs on the safe side.
func boundPod(r Request) (*jsondoc.Node, error) {
	pod := r.Parent.Clone()
	err := pod.Set(jsondoc.NewString(r.Object.Get("target", "name").Text()), "spec", "nodeName")
	for _, field := range []string{"annotations", "labels"} {
		for name, value := range r.Object.Get("metadata", field).Members() {
			err = cmp.Or(err, pod.Set(value, "metadata", field, name))
		}
	}
	return pod, err
}

// takeAnnotations puts on the Binding those annotations that the stored Pod lacks
// or has otherwise. A Binding cannot remove one from the Pod.
func takeAnnotations(r Request, edited *jsondoc.Node) (err error) {
	wanted := edited.Get("metadata", "annotations")
	r.Object.Get("metadata", "annotations").DeleteMembers(func(name string, value *jsondoc.Node) bool { return !jsondoc.Equal(value, wanted.Get(name)) })
	for name, value := range wanted.Members() {
		if !jsondoc.Equal(value, r.Parent.Get("metadata", "annotations", name)) {
			err = cmp.Or(err, r.Object.Set(value, "metadata", "annotations", name))
		}
	}
	return err
}

// takeNewEphemeralContainers leaves the older ones alone: they are immutable.
func takeNewEphemeralContainers(r Request, edited *jsondoc.Node) (err error) {
	list := jsondoc.Path{"spec", "ephemeralContainers"}
	wanted, older := edited.Get(list...).ByName(), r.Parent.Get(list...).ByName()
	for name, container := range r.Object.Get(list...).ByName() {
		if wanted[name] != nil && older[name] == nil {
			err = cmp.Or(err, container.Set(wanted[name]))
		}
	}
	return err
}

func storeEphemeralContainers(pod, object *jsondoc.Node) error {
	return pod.Mirror(object, "spec", "ephemeralContainers")
}

func takeResources(r Request, edited *jsondoc.Node) error {
	return copyResources(r.Object, edited, "resources")
}

func storeResources(pod, object *jsondoc.Node) error {
	return copyResources(pod, object, "resources", "resizePolicy")
}

func copyResources(pod, from *jsondoc.Node, containerFields ...string) error {
	err := pod.Mirror(from, "spec", "resources")
	for _, list := range []string{"containers", "initContainers"} {
		wanted := from.Get("spec", list).ByName()
		for name, container := range pod.Get("spec", list).ByName() {
			for _, field := range containerFields {
				if wanted[name] != nil {
					err = cmp.Or(err, container.Mirror(wanted[name], field))
				}
			}
		}
	}
	return err
}

func hasNode(spec *pb.ReviewRequest) bool    { return spec.GetNode() != "" }
func hasCommand(spec *pb.ReviewRequest) bool { return len(spec.GetCommand()) > 0 }

func fillBinding(spec *pb.ReviewRequest, r Request, blank bool) error {
	if hasNode(spec) {
		return set(r.Object, map[string]string{"apiVersion": "v1", "kind": "Node", "name": spec.GetNode()}, "target")
	} else if blank {
		return errors.New("a binding needs a node")
	}
	return nil
}

func fillStreams(spec *pb.ReviewRequest, r Request, blank bool) (err error) {
	if blank {
		container := cmp.Or(spec.GetContainer(), r.Parent.Get("spec", "containers", "0", "name").Text())
		err = errors.Join(set(r.Object, true, "stdout"), set(r.Object, true, "stderr"), set(r.Object, container, "container"))
	}
	if hasCommand(spec) {
		err = errors.Join(err, set(r.Object, spec.GetCommand(), "command"))
	}
	return err
}
