// Package subresource knows the API's side doors: what each one's parent is, how
// it looks as a change to that parent, and what a patch can change through it.
package subresource

import (
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/postern-dev/postern/decider/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Names that the gateway treats apart from the table.
const (
	Binding  = "binding"
	Eviction = "eviction"
	Scale    = "scale"
	Status   = "status"
	Token    = "token"
)

// Projection is how a subresource request looks as an operation on its parent.
type Projection struct {
	Name string
	// Group and Resource are the only parent that has this subresource. Resource is
	// empty if any may have it.
	Group, Resource string
	// Arrives is the operation on the subresource, Appears its effect on the parent.
	Arrives, Appears pb.Operation
	// CarriesParent is set if the request's objects are the whole parent.
	CarriesParent bool
	// ByDefault is set if a decider on the parent sees it without asking.
	ByDefault bool

	project   func(Request) (*jsondoc.Node, error)
	writeBack func(r Request, edited *jsondoc.Node) error
}

// Request is what a projection works on.
type Request struct {
	Object      *jsondoc.Node // as it arrived: a Scale, a Binding, the whole parent
	Parent      *jsondoc.Node // as stored
	ReplicaPath jsondoc.Path  // where the parent keeps its count; for scale only
}

const (
	create = pb.Operation_OPERATION_CREATE
	update = pb.Operation_OPERATION_UPDATE
	remove = pb.Operation_OPERATION_DELETE
)

// Projections returns every subresource that has an effect on its parent. The
// rest, such as exec and token, only have a parent.
func Projections() [8]Projection {
	return [...]Projection{
		{Name: Scale, Arrives: update, Appears: update, ByDefault: true,
			project: scaledParent, writeBack: takeReplicas},
		{Name: Eviction, Resource: "pods", Arrives: create, Appears: remove, ByDefault: true},
		{Name: Binding, Resource: "pods", Arrives: create, Appears: update,
			project: boundPod, writeBack: takeAnnotations},
		{Name: "ephemeralcontainers", Resource: "pods", Arrives: update, Appears: update, CarriesParent: true, ByDefault: true,
			writeBack: takeNewEphemeralContainers},
		{Name: "resize", Resource: "pods", Arrives: update, Appears: update, CarriesParent: true, ByDefault: true,
			writeBack: takeResources},
		{Name: Status, Arrives: update, Appears: update, CarriesParent: true,
			writeBack: takeStatus},
		{Name: "approval", Group: "certificates.k8s.io", Resource: "certificatesigningrequests", Arrives: update, Appears: update, CarriesParent: true,
			writeBack: takeConditions},
		{Name: "finalize", Resource: "namespaces", Arrives: update, Appears: update, CarriesParent: true,
			writeBack: takeFinalizers},
	}
}

// Find returns a subresource's projection, if it has one.
func Find(name string) (Projection, bool) {
	if name == "" {
		return Projection{}, false
	}
	table := Projections()
	if i := slices.IndexFunc(table[:], func(p Projection) bool { return p.Name == name }); i >= 0 {
		return table[i], true
	}
	return Projection{}, false
}

// Operation returns the only operation that requests for a subresource have, if it
// is one of Kubernetes' own.
func Operation(name string) (pb.Operation, bool) {
	switch name {
	case "exec", "attach", "portforward", "proxy":
		return pb.Operation_OPERATION_CONNECT, true
	case Token:
		return create, true
	}
	projection, known := Find(name)
	return projection.Arrives, known
}

// ParentName returns the name of the object that a request is about. A proxy
// request's name may also hold a scheme and a port.
func ParentName(subresource, requestName string) string {
	if subresource != "proxy" {
		return requestName
	}
	if _, name, _, valid := utilnet.SplitSchemeNamePort(requestName); valid {
		return name
	}
	return requestName
}

// RequiredUID returns the UID that the client demands of the parent, if any.
func RequiredUID(subresource string, object *jsondoc.Node) string {
	switch subresource {
	case Eviction:
		return object.Get("deleteOptions", "preconditions", "uid").Text()
	case Binding:
		return object.Get("metadata", "uid").Text()
	}
	return ""
}

// Project returns the parent as the request would leave it: nil, if deleted.
func (p Projection) Project(r Request) (*jsondoc.Node, error) {
	switch {
	case p.CarriesParent:
		return r.Object, nil
	case p.project == nil:
		return nil, nil
	}
	return p.project(r)
}

// WriteBack returns the request's own object with as much of an edited
// projection as the subresource can carry.
func (p Projection) WriteBack(r Request, edited *jsondoc.Node) (*jsondoc.Node, error) {
	r.Object = r.Object.Clone()
	return r.Object, p.writeBack(r, edited)
}

// mirror makes the value at path in target the same as in source, absence included.
func mirror(target, source *jsondoc.Node, path ...string) error {
	if value := source.Get(path...); value != nil {
		return target.Set(value, path...)
	}
	target.Delete(path...)
	return nil
}

func takeStatus(r Request, edited *jsondoc.Node) error {
	return mirror(r.Object, edited, "status")
}

func takeConditions(r Request, edited *jsondoc.Node) error {
	return mirror(r.Object, edited, "status", "conditions")
}

func takeFinalizers(r Request, edited *jsondoc.Node) error {
	return mirror(r.Object, edited, "spec", "finalizers")
}
