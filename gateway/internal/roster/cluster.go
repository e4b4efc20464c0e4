package roster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sort"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/manifest"
	"github.com/postern-dev/postern/gateway/internal/register"
	"github.com/postern-dev/postern/gateway/internal/watch"
)

// Resource is where Deciders live in the API.
func Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: v1alpha1.Group, Version: v1alpha1.Version, Resource: v1alpha1.Resource}
}

// Member is one Decider of a cluster, and what the gateway has made of it.
type Member struct {
	Object *unstructured.Unstructured
	// InForce is its latest valid version, and Spec that version's spec. Both are nil
	// if it never had one.
	InForce *admit.Decider
	Spec    any
	// Refused is what is wrong with its current version.
	Refused error
}

// Conditions returns a copy of those in the Decider's status.
func (m Member) Conditions() []metav1.Condition {
	content, _, _ := unstructured.NestedMap(m.Object.Object, "status")
	status, err := watch.As[v1alpha1.DeciderStatus](&unstructured.Unstructured{Object: content})
	if err != nil {
		return nil // garbled, and about to be written anew
	}
	return status.Conditions
}

// Cluster follows a cluster's Deciders. Each stands or falls by itself.
type Cluster struct {
	// Changed is raised after Members has changed.
	Changed watch.Signal
	members atomic.Pointer[[]Member]
	apply   Apply
	log     *slog.Logger

	// Only update uses these.
	compiled map[string]Member
	fitting  int   // how many can be registered
	overflow error // why the rest cannot
}

// FollowCluster applies all of a cluster's Deciders before it returns, and again
// after each change until the context ends.
func FollowCluster(ctx context.Context, client dynamic.Interface, apply Apply, log *slog.Logger) (*Cluster, error) {
	resource := client.Resource(Resource())
	if _, err := resource.List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("listing Deciders (install the chart, or give --deciders): %w", err)
	}
	changed := watch.NewSignal()
	store := watch.Start(ctx, resource, metav1.ListOptions{}, func(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		object.SetManagedFields(nil)
		return object, nil
	}, changed)
	if !store.Synced(ctx) {
		return nil, ctx.Err()
	}
	c := &Cluster{Changed: watch.NewSignal(), apply: apply, log: log}
	c.update(store.List())
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
				c.update(store.List())
			}
		}
	}()
	return c, nil
}

// Members returns the Deciders, oldest first.
func (c *Cluster) Members() []Member { return *c.members.Load() }

func (c *Cluster) update(objects []*unstructured.Unstructured) {
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	before, edited := c.compiled, c.compiled == nil || len(c.compiled) != len(objects)
	c.compiled = map[string]Member{}
	members := make([]Member, len(objects))
	for i, object := range objects {
		member, known := before[object.GetName()]
		if !known || member.Object.GetUID() != object.GetUID() || member.Object.GetGeneration() != object.GetGeneration() {
			member, edited = c.revise(member, object), true
		}
		member.Object = object
		if member.Refused != nil && member.followStatus() {
			edited = true
		}
		members[i], c.compiled[object.GetName()] = member, member
	}
	if edited { // and not just given a status
		c.fitting, c.overflow = fit(members)
	}
	refused := 0
	for i := range members {
		if i >= c.fitting {
			members[i].InForce, members[i].Refused = nil, c.overflow
		}
		if members[i].Refused != nil {
			refused++
		}
	}
	if edited {
		c.apply(inForce(members), refused)
		c.log.Info("deciders loaded", "count", len(inForce(members)))
		defer c.Changed.Raise()
	}
	c.members.Store(&members)
}

// fit returns how many members, from the first, can be registered, and why no more can.
func fit(members []Member) (int, error) {
	if register.Fits(inForce(members)) == nil {
		return len(members), nil
	}
	count := sort.Search(len(members), func(i int) bool { return register.Fits(inForce(members[:i+1])) != nil })
	return count, register.Fits(inForce(members[:count+1]))
}

func inForce(members []Member) (deciders []*admit.Decider) {
	for _, member := range members {
		if member.InForce != nil {
			deciders = append(deciders, member.InForce)
		}
	}
	return deciders
}

// revise compiles a new version. If that fails, this replica's last good one stays.
func (c *Cluster) revise(member Member, object *unstructured.Unstructured) Member {
	d, err := compile(object.GetName(), object.Object["spec"])
	if err == nil {
		return Member{InForce: d, Spec: object.Object["spec"]}
	}
	c.log.Error("deciders refused", "decider", object.GetName(), "error", err)
	if member.InForce != nil && member.Object.GetUID() == object.GetUID() {
		return Member{InForce: member.InForce, Spec: member.Spec, Refused: err}
	}
	return Member{Refused: err}
}

// followStatus gives a refused Decider the spec that its status remembers, and reports
// whether that is a change. A replica does so when it has none, as after a restart, and
// once the leader has answered the refused edit: the two may have seen different
// versions before it, and must agree.
func (m *Member) followStatus() bool {
	answered := slices.ContainsFunc(m.Conditions(), func(c metav1.Condition) bool { return c.ObservedGeneration == m.Object.GetGeneration() })
	remembered, _, _ := unstructured.NestedFieldNoCopy(m.Object.Object, "status", "inForce")
	if m.InForce != nil && !answered || reflect.DeepEqual(remembered, m.Spec) {
		return false
	}
	d, err := compile(m.Object.GetName(), remembered)
	if err == nil {
		m.InForce, m.Spec = d, remembered
	}
	return err == nil
}

func compile(name string, spec any) (*admit.Decider, error) {
	if spec == nil {
		return nil, errors.New("spec is missing")
	}
	object, err := jsondoc.From(spec)
	if err != nil {
		return nil, err
	}
	return manifest.FromSpec(name, object)
}
