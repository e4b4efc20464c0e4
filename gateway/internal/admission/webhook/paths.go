package webhook

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/match"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/admission/subresource"
	"github.com/postern-dev/postern/gateway/internal/admission/watch"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// IDLength is how many hexadecimal digits name a registered webhook.
const IDLength = 12

// PathOf returns the path of a registered webhook. Without an id, it is the one that runs
// every decider of the phase, for hand-written configurations.
func PathOf(phase v1alpha1.Phase, id string) string {
	return strings.TrimSuffix("/"+strings.ToLower(string(phase))+"/"+id, "/")
}

// mayBeRegistered reports whether a path has the form that PathOf gives.
func mayBeRegistered(path string) bool {
	_, id, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return (path == PathOf(v1alpha1.Mutate, id) || path == PathOf(v1alpha1.Validate, id)) &&
		(id == "" || len(id) == IDLength && strings.Trim(id, "0123456789abcdef") == "")
}

// Path is who runs for the requests that come in on one path.
type Path struct {
	Phase    v1alpha1.Phase
	Bindings []pipeline.Binding
	// Registered is false for the paths that hand-written configurations call.
	Registered bool

	byResource map[string][]pipeline.Binding
}

// For returns the bindings that may have a rule on a resource, so that deciders on other
// resources cost a request nothing.
func (p *Path) For(resource *pb.Resource) []pipeline.Binding {
	if p == nil {
		return nil
	}
	if parent, _ := subresource.Resolve(resource, ""); parent != resource {
		return p.Bindings
	}
	if bindings, named := p.byResource[resource.GetResource()]; named {
		return bindings
	}
	return p.byResource[match.Any]
}

func (p *Path) index() {
	p.byResource = map[string][]pipeline.Binding{match.Any: nil}
	for _, binding := range p.Bindings {
		for _, route := range binding.Matcher.Routes {
			p.byResource[route.Resource] = nil
		}
	}
	for resource := range p.byResource {
		for _, binding := range p.Bindings {
			if slices.ContainsFunc(binding.Matcher.Routes, func(route match.Route) bool { return route.Resource == resource || route.Resource == match.Any }) {
				p.byResource[resource] = append(p.byResource[resource], binding)
			}
		}
	}
}

// Paths are those that the gateway answers. The zero value has none.
type Paths struct {
	current atomic.Value // map[string]*Path
	changed watch.Notifier
}

// Set replaces all paths, and takes them over.
func (p *Paths) Set(paths map[string]*Path) {
	for _, path := range paths {
		path.index()
	}
	p.current.Store(paths)
	p.changed.Notify()
}

// Find returns a path, or nil.
func (p *Paths) Find(path string) *Path {
	paths, _ := p.current.Load().(map[string]*Path)
	return paths[path]
}

// Await is Find for a path that another replica may have registered a moment ago.
func (p *Paths) Await(ctx context.Context, path string) *Path {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watch.Follow(ctx, func() time.Duration {
		if p.Find(path) != nil {
			stop()
		}
		return 0
	}, &p.changed)
	return p.Find(path)
}
