package subresource

import (
	"cmp"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// simulator is how a row makes up a request. Without any of it, the object is blank.
type simulator struct {
	// TakesContainer is set if a request may name one.
	TakesContainer bool
	// impliedBy reports whether a simulation has a field that only this subresource takes.
	impliedBy func(*pb.ReviewRequest) bool
	// stored turns a blank object into the old one of an update.
	stored func(*pb.Resource, Request) error
	// fill puts those fields into the object.
	fill func(spec *pb.ReviewRequest, r Request, blank bool) error
}

// ImpliedBy lists the subresources that a simulation's fields belong to.
func ImpliedBy(spec *pb.ReviewRequest) []string {
	return Names(func(s *Subresource) bool { return s.impliedBy != nil && s.impliedBy(spec) })
}

// Simulate returns the objects that the API server would send for a subresource that does
// not carry its parent. The Request's Object is nil unless the user has given one.
func (s *Subresource) Simulate(spec *pb.ReviewRequest, resource *pb.Resource, namespace, name string, r Request) (object, old *jsondoc.Node, err error) {
	given := r.Object
	fields := map[string]any{"apiVersion": s.Kind.GroupVersion().String(), "kind": s.Kind.Kind}
	if s.Operation != connect {
		fields["metadata"] = map[string]string{"name": name, "namespace": namespace}
	}
	if r.Object, err = jsondoc.From(fields); err == nil && s.stored != nil {
		err = s.stored(resource, r)
		old = r.Object.Clone()
	}
	if r.Object = cmp.Or(given, r.Object); err == nil && s.fill != nil {
		err = s.fill(spec, r, given == nil)
	}
	return r.Object, old, err
}

func set(object *jsondoc.Node, value any, path ...string) error {
	node, err := jsondoc.From(value)
	if err != nil {
		return err
	}
	return object.Set(node, path...)
}
