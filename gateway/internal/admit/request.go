package admit

import (
	"fmt"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Request is a request for admission, as the API server puts it.
type Request struct {
	UID         string
	Operation   pb.Operation
	Resource    *pb.Resource
	Subresource string
	Kind        *pb.Kind
	Requested   *pb.Requested
	Namespace   string
	Name        string
	User        *pb.User
	DryRun      bool
	// Object and OldObject are nil when the operation has none.
	Object, OldObject *jsondoc.Node
	Options           string
	TraceContext      map[string]string

	// Explain adds a Result for each decider that was not called.
	Explain bool
	// Filtered says that the API server has matched the namespace selectors, so a
	// mismatch here suggests stale labels.
	Filtered bool
}

// normalized irons out the ways in which equal requests arrive unequal.
func (r Request) normalized() (Request, error) {
	if name := r.Object.Get("metadata", "name").Text(); name != "" && r.Subresource == "" {
		r.Name = name // a mutator may have renamed a new object
	}
	if r.Name == "" {
		r.Name = r.OldObject.Get("metadata", "name").Text() // a collection's DELETE
	}
	if r.is("", "bindings") && r.Subresource == "" {
		r.Resource, r.Subresource = &pb.Resource{Version: r.Resource.GetVersion(), Resource: "pods"}, subresource.Binding
	}
	if r.is("", "namespaces") {
		r.Namespace = r.Name
	}
	r.Name = subresource.ParentName(r.Subresource, r.Name)
	r.DryRun = r.DryRun || r.isEviction() && evictionDryRun(r.Object).Len() > 0

	var err error
	if r.Subresource == subresource.Scale {
		if r.Object, err = subresource.WithReplicas(r.Object); err == nil {
			r.OldObject, err = subresource.WithReplicas(r.OldObject)
		}
	}
	if err != nil {
		return r, fmt.Errorf("the object is not a Scale: %w", err)
	}
	return r, nil
}

func (r *Request) target() match.Target {
	lane := match.LaneOf(r.Subresource)
	return match.Target{
		Resource: r.Resource, Subresource: r.Subresource, Lane: lane,
		Operation: r.Operation, Namespace: r.Namespace,
		ChangesMetadata: lane == match.StatusLane && match.ChangesMetadata(r.OldObject, r.Object),
	}
}

func (r *Request) is(group, resource string) bool {
	return r.Resource.GetResource() == resource && r.Resource.GetGroup() == group
}

func (r *Request) isEviction() bool { return r.Subresource == subresource.Eviction && r.is("", "pods") }

// evictionDryRun returns the flag that kubectl drain sends inside the Eviction,
// where the API server does not notice it before admission.
func evictionDryRun(eviction *jsondoc.Node) *jsondoc.Node {
	return eviction.Get("deleteOptions", "dryRun")
}

// Describe names the resource as kubectl does, such as deployments.apps/scale.
func (r *Request) Describe() string {
	return joinPresent("/", joinPresent(".", r.Resource.GetResource(), r.Resource.GetGroup()), r.Subresource)
}
