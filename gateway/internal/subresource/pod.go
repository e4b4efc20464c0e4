package subresource

import (
	"errors"

	"github.com/postern-dev/postern/decider/jsondoc"
)

// boundPod does what the API server does with a Binding.
func boundPod(r Request) (*jsondoc.Node, error) {
	pod := r.Parent.Clone()
	err := pod.Set(jsondoc.NewString(r.Object.Get("target", "name").Text()), "spec", "nodeName")
	for name, value := range r.Object.Get("metadata", "annotations").Members() {
		err = errors.Join(err, pod.Set(value, "metadata", "annotations", name))
	}
	return pod, err
}

// takeAnnotations puts on the Binding those annotations that the stored Pod lacks
// or has otherwise. A Binding cannot remove one from the Pod.
func takeAnnotations(r Request, edited *jsondoc.Node) (err error) {
	wanted := edited.Get("metadata", "annotations")
	for name := range r.Object.Get("metadata", "annotations").Members() {
		err = errors.Join(err, mirror(r.Object, edited, "metadata", "annotations", name))
	}
	for name, value := range wanted.Members() {
		if !jsondoc.Equal(value, r.Parent.Get("metadata", "annotations", name)) {
			err = errors.Join(err, r.Object.Set(value, "metadata", "annotations", name))
		}
	}
	return err
}

// takeNewEphemeralContainers leaves the older ones alone: they are immutable.
func takeNewEphemeralContainers(r Request, edited *jsondoc.Node) (err error) {
	list := jsondoc.Path{"spec", "ephemeralContainers"}
	for _, container := range r.Object.Get(list...).Items() {
		name := container.Get("name").Text()
		if wanted := edited.Get(list...).Named(name); wanted != nil && r.Parent.Get(list...).Named(name) == nil {
			err = errors.Join(err, container.Set(wanted))
		}
	}
	return err
}

func takeResources(r Request, edited *jsondoc.Node) error {
	err := mirror(r.Object, edited, "spec", "resources")
	for _, list := range []string{"containers", "initContainers"} {
		for _, container := range r.Object.Get("spec", list).Items() {
			if wanted := edited.Get("spec", list).Named(container.Get("name").Text()); wanted != nil {
				err = errors.Join(err, mirror(container, wanted, "resources"))
			}
		}
	}
	return err
}
