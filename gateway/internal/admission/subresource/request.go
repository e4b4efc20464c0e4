package subresource

import (
	"cmp"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Request is what a row's functions work on.
type Request struct {
	Object *jsondoc.Node // as it arrived: a Scale, a Binding, the whole parent
	Parent *jsondoc.Node // as stored
	field  jsondoc.Path  // what locate found
}

// Definitions returns the CustomResourceDefinition with a name, or nil if there is none.
type Definitions func(name string) (*jsondoc.Node, error)

// NewRequest returns a Request that is ready to be projected.
func (s *Subresource) NewRequest(resource *pb.Resource, object, parent *jsondoc.Node, definitions Definitions) (r Request, err error) {
	r = Request{Object: object, Parent: parent}
	if s.locate != nil {
		r.field, err = s.locate(resource, definitions)
	}
	return r, err
}

// ParentName returns the name of the object that a request is about.
func (s *Subresource) ParentName(requestName string) string {
	if s.parentName == nil {
		return requestName
	}
	return s.parentName(requestName)
}

func withoutSchemeAndPort(requestName string) string {
	_, name, _, _ := utilnet.SplitSchemeNamePort(requestName)
	return cmp.Or(name, requestName)
}

// Normalize irons out the ways in which equal objects arrive unequal.
func (s *Subresource) Normalize(object *jsondoc.Node) (*jsondoc.Node, error) {
	if s.normalize == nil {
		return object, nil
	}
	return s.normalize(object)
}

// Trims reports whether the API server keeps only a part of a request's object.
func (s *Subresource) Trims() bool { return s.stores != nil }

// Trim returns the object as the API server would store it. It sends mutators the client's own
// version, with labels and fields that are never stored.
func (s *Subresource) Trim(object, stored *jsondoc.Node) (*jsondoc.Node, error) {
	if !s.Trims() || stored == nil {
		return object, nil
	}
	trimmed := stored.Clone()
	err := s.stores(trimmed, object)
	for _, field := range []string{"resourceVersion", "uid", "generation", "managedFields"} { // preconditions and bookkeeping
		err = cmp.Or(err, trimmed.Mirror(object, "metadata", field))
	}
	if jsondoc.Equal(trimmed, object) {
		return object, err
	}
	return trimmed, err
}

// RequiredUID returns the UID that the client demands of the parent, if any.
func (s *Subresource) RequiredUID(object *jsondoc.Node) string { return object.Get(s.uid...).Text() }

// DryRun returns the flag that a client has put inside the object, as kubectl drain does,
// and its place. The API server does not notice it before admission.
func (s *Subresource) DryRun(object *jsondoc.Node) (*jsondoc.Node, jsondoc.Path) {
	if s.options == nil {
		return nil, nil
	}
	path := s.options.Child("dryRun")
	return object.Get(path...), path
}

// Project returns the parent as the request would leave it: nil, if deleted.
func (s *Subresource) Project(r Request) (*jsondoc.Node, error) {
	switch {
	case s.CarriesParent():
		return r.Object, nil
	case s.Effect == remove:
		return nil, nil
	}
	return s.project(r)
}

// ProjectOptions returns the options that go with the Effect.
func (s *Subresource) ProjectOptions(object *jsondoc.Node, arrived string) (_ string, err error) {
	switch s.Effect {
	case s.Operation:
		return arrived, nil
	case update:
		return `{"kind":"UpdateOptions","apiVersion":"meta.k8s.io/v1"}`, nil
	}
	options := jsondoc.Trust(`{"kind":"DeleteOptions","apiVersion":"meta.k8s.io/v1"}`)
	for name, value := range object.Get(s.options...).Members() {
		err = cmp.Or(err, options.Set(value, name))
	}
	return options.JSON(), err
}

// WriteBack returns the request's own object with as much of an edited
// projection as the subresource can carry.
func (s *Subresource) WriteBack(r Request, edited *jsondoc.Node) (*jsondoc.Node, error) {
	r.Object = r.Object.Clone()
	return r.Object, s.writeBack(r, edited)
}

// take writes back one field.
func take(path ...string) func(Request, *jsondoc.Node) error {
	return func(r Request, edited *jsondoc.Node) error { return r.Object.Mirror(edited, path...) }
}
