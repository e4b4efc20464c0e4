package status

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// api knows, for one pass, what the API server serves and what the gateway may read.
type api struct {
	// served has a target for each resource, subresource and operation.
	served func() (targets []match.Target, complete bool)
	mayGet func(schema.GroupResource) (bool, error)
}

func newAPI(ctx context.Context, client kubernetes.Interface) *api {
	var mu sync.Mutex
	answers := map[schema.GroupResource]bool{}
	return &api{
		served: sync.OnceValues(func() ([]match.Target, bool) {
			// An error comes with the groups that did answer.
			_, lists, err := client.Discovery().ServerGroupsAndResources()
			return targets(lists), err == nil
		}),
		mayGet: func(resource schema.GroupResource) (bool, error) {
			mu.Lock()
			defer mu.Unlock()
			if allowed, asked := answers[resource]; asked {
				return allowed, nil
			}
			review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{
					ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Group: resource.Group, Resource: resource.Resource},
				},
			}, metav1.CreateOptions{})
			if err != nil {
				return false, err
			}
			answers[resource] = review.Status.Allowed
			return review.Status.Allowed, nil
		},
	}
}

func targets(lists []*metav1.APIResourceList) []match.Target {
	var all []match.Target
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, served := range list.APIResources {
			name, sub, _ := strings.Cut(served.Name, "/")
			target := match.Target{
				Resource:    &pb.Resource{Group: version.Group, Version: version.Version, Resource: name},
				Subresource: sub, Lane: match.LaneOf(sub), ChangesMetadata: true,
			}
			if served.Namespaced {
				target.Namespace = metav1.NamespaceDefault
			}
			for _, target.Operation = range operations(served) {
				all = append(all, target)
			}
		}
	}
	return all
}

func operations(served metav1.APIResource) []pb.Operation {
	if only, known := subresource.Operation(path.Base(served.Name)); known {
		return []pb.Operation{only}
	}
	var operations []pb.Operation
	for _, verb := range served.Verbs {
		if operation, ok := match.ParseOperation(strings.ToUpper(verb)); ok {
			operations = append(operations, operation)
		}
	}
	return operations
}

// unservedRule returns the index of a rule that no request can match, or -1.
func (a *api) unservedRule(d *admit.Decider) int {
	served, complete := a.served()
	if !complete {
		return -1
	}
	for i := range d.Spec.Rules {
		matcher, err := match.New(&v1alpha1.DeciderSpec{Rules: d.Spec.Rules[i : i+1]})
		if err == nil && !slices.ContainsFunc(served, func(t match.Target) bool { return matcher.Route(&t) != nil }) {
			return i
		}
	}
	return -1
}

func (a *api) parents(d *admit.Decider) metav1.Condition {
	served, _ := a.served()
	if len(served) == 0 {
		return unknown(parentsReadable, "NotAsked", "the API server did not say what it serves")
	}
	var unreadable []string
	for _, target := range served {
		if target.Lane != match.ParentLane || d.Matcher.Route(&target) == nil {
			continue
		}
		parent := schema.GroupResource{Group: target.Resource.GetGroup(), Resource: target.Resource.GetResource()}
		if allowed, err := a.mayGet(parent); err != nil {
			return unknown(parentsReadable, "NotAsked", "the API server did not say what the gateway may read")
		} else if !allowed {
			unreadable = append(unreadable, parent.String())
		}
	}
	if slices.Sort(unreadable); len(unreadable) > 0 {
		return fails(parentsReadable, "Forbidden", "the gateway may not get %s, so requests to their subresources fail: grant that in a ClusterRole labelled %s",
			strings.Join(slices.Compact(unreadable), ", "), aggregationLabel)
	}
	return holds(parentsReadable)
}

// aggregationLabel adds a ClusterRole to the gateway's, as the chart sets it up.
const aggregationLabel = `postern.dev/aggregate-to-parents: "true"`
