package match

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Any is the wildcard of rules.
const Any = "*"

// Lane sorts requests by what the API server can tell about them. Each request
// is in exactly one, and no webhook entry spans two.
type Lane string

const (
	// ObjectLane requests hold the object whose labels count.
	ObjectLane Lane = "object"
	// StatusLane requests hold it too, but matter only when they change its metadata:
	// status, approval and finalize.
	StatusLane Lane = "status"
	// ParentLane requests do not hold it: their parent has to be looked up.
	ParentLane Lane = "parent"
)

// LaneOf returns the lane of requests for a subresource, or for none.
func LaneOf(name string) Lane {
	switch projection, _ := subresource.Find(name); {
	case name == "" || projection.CarriesParent && projection.ByDefault:
		return ObjectLane
	case projection.CarriesParent:
		return StatusLane
	}
	return ParentLane // also for one that a later Kubernetes adds
}

// Route is one way in which requests reach a decider: one resource of one rule,
// or a side door of that resource.
type Route struct {
	Lane             Lane
	Groups, Versions []string
	Resource         string
	Subresource      string // Any stands for all those of ParentLane
	Operations       []pb.Operation
	Scope            admissionv1.ScopeType
	// Projected routes show the request as an operation on the parent.
	Projected bool
	// MetadataOnly routes take only writes that change metadata.
	MetadataOnly bool
}

// Shielded lists the resources, as "group/resource", that a wildcard never
// matches. A cluster needs them to come back from an outage.
func Shielded() []string {
	return []string{
		"/events", "events.k8s.io/events",
		"/nodes", "storage.k8s.io/csinodes",
		"coordination.k8s.io/leases", "coordination.k8s.io/leasecandidates",
		"certificates.k8s.io/certificatesigningrequests",
		"authentication.k8s.io/tokenreviews", "authentication.k8s.io/selfsubjectreviews",
		"authorization.k8s.io/subjectaccessreviews", "authorization.k8s.io/localsubjectaccessreviews",
		"authorization.k8s.io/selfsubjectaccessreviews", "authorization.k8s.io/selfsubjectrulesreviews",
		v1alpha1.Group + "/" + v1alpha1.Resource,
	}
}

func isShielded(group, resource string) bool {
	return slices.ContainsFunc(Shielded(), func(shielded string) bool {
		g, r, _ := strings.Cut(shielded, "/")
		return r == resource && g == group
	})
}

// ParseOperation reads an operation's name in the Kubernetes API.
func ParseOperation(name string) (pb.Operation, bool) {
	operation := pb.Operation(pb.Operation_value["OPERATION_"+name])
	return operation, operation != pb.Operation_OPERATION_UNSPECIFIED
}

// OperationName returns an operation's name in the Kubernetes API.
func OperationName(operation pb.Operation) string {
	return strings.TrimPrefix(operation.String(), "OPERATION_")
}

// routes expands a Decider's rules. Projected routes come first, because a
// request that matches both ways is shown projected.
func routes(spec *v1alpha1.DeciderSpec) []Route {
	var direct, projected []Route
	for _, rule := range spec.Rules {
		for _, pattern := range rule.Resources {
			direct = append(direct, directRoutes(rule, pattern)...)
		}
	}
	for _, route := range direct {
		if route.Subresource == "" {
			projected = append(projected, projectedRoutes(route, spec)...)
		}
	}
	return slices.Concat(projected, direct, unconvertedStatus(projected, direct))
}

// unconvertedStatus covers a rule on a resource's status in one version, beside a rule
// on that resource in another. A status write in the other version matches the
// metadata-only route as it is, so the API server would not convert it.
func unconvertedStatus(projected, direct []Route) (routes []Route) {
	for _, guard := range projected {
		for _, route := range direct {
			if !guard.MetadataOnly || route.Subresource != guard.Subresource || slices.Equal(route.Versions, guard.Versions) || route.Versions[0] == Any {
				continue
			}
			if route.Resource == Any && guard.Resource != Any && slices.ContainsFunc(guard.Groups, func(group string) bool {
				return route.Covers(group, guard.Resource) || group == Any && !guard.NamesShielded()
			}) {
				route.Resource = guard.Resource
			}
			if route.Resource == guard.Resource || guard.Resource == Any {
				route.Versions = guard.Versions
				routes = append(routes, route)
			}
		}
	}
	return routes
}

func directRoutes(rule admissionv1.RuleWithOperations, pattern string) []Route {
	route := Route{Groups: rule.APIGroups, Versions: rule.APIVersions, Scope: admissionv1.AllScopes}
	if rule.Scope != nil {
		route.Scope = *rule.Scope
	}
	for operation := pb.Operation_OPERATION_CREATE; operation <= pb.Operation_OPERATION_CONNECT; operation++ {
		if listed(rule.Operations, admissionv1.OperationType(OperationName(operation))) {
			route.Operations = append(route.Operations, operation)
		}
	}
	resource, name, _ := strings.Cut(pattern, "/")
	route.Resource = resource
	if pattern == "bindings" && listed(route.Groups, "") {
		legacy := route.through(subresource.Binding)
		legacy.Groups, legacy.Resource = []string{""}, "pods"
		if len(route.Groups) == 1 && route.Groups[0] == "" {
			return []Route{legacy}
		}
		return []Route{legacy, route.through("")} // other groups may have bindings of their own
	}
	if name != Any {
		return []Route{route.through(name)}
	}
	// As in a webhook configuration, "pods/*" also matches Pods themselves.
	expanded := []Route{route.through(""), route.through(Any)}
	for _, projection := range subresource.Projections() {
		if side, ok := route.sideDoor(projection); ok && projection.CarriesParent {
			expanded = append(expanded, side)
		}
	}
	return expanded
}

func projectedRoutes(parent Route, spec *v1alpha1.DeciderSpec) []Route {
	var projected []Route
	for _, projection := range subresource.Projections() {
		route, ok := parent.sideDoor(projection)
		if !ok || !slices.Contains(parent.Operations, projection.Appears) {
			continue
		}
		wanted := listed(spec.IncludeSubresources, projection.Name)
		if spec.IncludeSubresources == nil {
			route.MetadataOnly = route.Lane == StatusLane && spec.Phase != v1alpha1.Mutate
			wanted = projection.ByDefault || route.MetadataOnly
		}
		if wanted {
			route.Projected, route.Operations = true, []pb.Operation{projection.Arrives}
			projected = append(projected, route)
		}
	}
	return projected
}

func (r Route) through(name string) Route {
	r.Subresource, r.Lane = name, LaneOf(name)
	return r
}

// sideDoor returns the route through a subresource, if the resource can have it.
func (r Route) sideDoor(projection subresource.Projection) (Route, bool) {
	if projection.Resource != "" {
		if !r.Covers(projection.Group, projection.Resource) {
			return r, false
		}
		r.Groups, r.Resource = []string{projection.Group}, projection.Resource
	}
	return r.through(projection.Name), true
}

// Covers reports whether the route is about a resource, in any version.
func (r *Route) Covers(group, resource string) bool {
	return (r.Resource == resource || r.Resource == Any && !isShielded(group, resource)) && listed(r.Groups, group)
}

func (r *Route) matches(t *Target) bool {
	return r.Covers(t.Resource.GetGroup(), t.Resource.GetResource()) &&
		r.Lane == t.Lane &&
		(r.Subresource == t.Subresource || r.Subresource == Any) &&
		slices.Contains(r.Operations, t.Operation) &&
		listed(r.Versions, t.Resource.GetVersion()) &&
		(r.Scope == admissionv1.AllScopes || (t.Namespace == "" || t.IsNamespace()) == (r.Scope == admissionv1.ClusterScope)) &&
		(!r.MetadataOnly || t.ChangesMetadata)
}

func listed[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, Any)
}

// NamesShielded reports whether the route names a resource that no wildcard matches.
func (r *Route) NamesShielded() bool {
	return slices.ContainsFunc(Shielded(), func(shielded string) bool {
		group, resource, _ := strings.Cut(shielded, "/")
		return r.Covers(group, resource)
	})
}
