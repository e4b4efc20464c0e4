package store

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
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/admission/watch"
	"github.com/postern-dev/postern/gateway/internal/control/manifest"
	"github.com/postern-dev/postern/gateway/internal/control/registration"
	"github.com/postern-dev/postern/internal/jsondoc"
)

// Decider is one of a cluster, and what the gateway has made of it.
type Decider struct {
	Object *unstructured.Unstructured
	// InForce is its latest valid version, and Spec that version's spec. Both are nil
	// if it never had one.
	InForce *pipeline.Decider
	Spec    any
	// Refused is what is wrong with its current version.
	Refused error
}

// Conditions returns a copy of those in the Decider's status.
func (s Decider) Conditions() []metav1.Condition {
	content, _, _ := unstructured.NestedMap(s.Object.Object, "status")
	status, err := watch.As[v1alpha1.DeciderStatus](&unstructured.Unstructured{Object: content})
	if err != nil {
		return nil // garbled, and about to be written anew
	}
	return status.Conditions
}

// Cluster follows a cluster's Deciders. Each stands or falls by itself.
type Cluster struct {
	// Changed tells of an edit, once List shows it.
	Changed watch.Notifier
	all     atomic.Pointer[[]Decider]
	apply   Apply
	log     *slog.Logger

	// Only update uses these.
	compiled map[string]Decider
	fitting  int   // how many can be registered
	overflow error // why the rest cannot
}

// FollowCluster applies all of a cluster's Deciders before it returns, and again
// after each change until the context ends.
func FollowCluster(ctx context.Context, client dynamic.Interface, apply Apply, log *slog.Logger) (*Cluster, error) {
	resource := client.Resource(v1alpha1.DeciderResource())
	if _, err := resource.List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("listing Deciders (install the chart, or give --deciders): %w", err)
	}
	changed := new(watch.Notifier)
	watched := watch.Start(ctx, resource, metav1.ListOptions{}, func(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		object.SetManagedFields(nil)
		return object, nil
	}, changed)
	if !watched.Synced(ctx) {
		return nil, ctx.Err()
	}
	c := &Cluster{apply: apply, log: log}
	c.update(watched.List())
	go watch.Follow(ctx, func() time.Duration { c.update(watched.List()); return 0 }, changed)
	return c, nil
}

// List returns the Deciders, oldest first.
func (c *Cluster) List() []Decider { return *c.all.Load() }

func (c *Cluster) update(objects []*unstructured.Unstructured) {
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	before, edited := c.compiled, c.compiled == nil || len(c.compiled) != len(objects)
	c.compiled = map[string]Decider{}
	all := make([]Decider, len(objects))
	for i, object := range objects {
		stored, known := before[object.GetName()]
		if !known || stored.Object.GetUID() != object.GetUID() || stored.Object.GetGeneration() != object.GetGeneration() {
			stored, edited = c.revise(stored, object), true
		}
		stored.Object = object
		if stored.Refused != nil && stored.followStatus() {
			edited = true
		}
		edited = stored.followCertificate() || edited
		all[i], c.compiled[object.GetName()] = stored, stored
	}
	if edited { // and not just given a status
		c.fitting, c.overflow = fit(all)
	}
	refused := 0
	for i := range all {
		if i >= c.fitting {
			all[i].InForce, all[i].Refused = nil, c.overflow
		}
		if all[i].Refused != nil {
			refused++
		}
	}
	if edited {
		c.apply(inForce(all), refused)
		c.log.Info("deciders loaded", "count", len(inForce(all)))
		defer c.Changed.Notify()
	}
	c.all.Store(&all)
}

// fit returns how many Deciders, from the first, can be registered, and why no more can.
func fit(all []Decider) (int, error) {
	if registration.Fits(inForce(all)) == nil {
		return len(all), nil
	}
	count := sort.Search(len(all), func(i int) bool { return registration.Fits(inForce(all[:i+1])) != nil })
	return count, registration.Fits(inForce(all[:count+1]))
}

func inForce(all []Decider) (deciders []*pipeline.Decider) {
	for _, stored := range all {
		if stored.InForce != nil {
			deciders = append(deciders, stored.InForce)
		}
	}
	return deciders
}

// revise compiles a new version. If that fails, this replica's last good one stays.
func (c *Cluster) revise(stored Decider, object *unstructured.Unstructured) Decider {
	d, err := compile(object.GetName(), object.Object["spec"])
	if err == nil {
		return Decider{InForce: d, Spec: object.Object["spec"]}
	}
	c.log.Error("deciders refused", "decider", object.GetName(), "error", err)
	if stored.InForce != nil && stored.Object.GetUID() == object.GetUID() {
		return Decider{InForce: stored.InForce, Spec: stored.Spec, Refused: err}
	}
	return Decider{Refused: err}
}

// followStatus gives a refused Decider the spec that its status remembers, and reports
// whether that is a change. A replica does so when it has none, as after a restart, and
// once the leader has answered the refused edit: the two may have seen different
// versions before it, and must agree.
func (s *Decider) followStatus() bool {
	answered := slices.ContainsFunc(s.Conditions(), func(c metav1.Condition) bool { return c.ObservedGeneration == s.Object.GetGeneration() })
	remembered, _, _ := unstructured.NestedFieldNoCopy(s.Object.Object, "status", "inForce")
	if s.InForce != nil && !answered || reflect.DeepEqual(remembered, s.Spec) {
		return false
	}
	d, err := compile(s.Object.GetName(), remembered)
	if err == nil {
		s.InForce, s.Spec = d, remembered
	}
	return err == nil
}

func compile(name string, spec any) (*pipeline.Decider, error) {
	if spec == nil {
		return nil, errors.New("spec is missing")
	}
	object, err := jsondoc.From(spec)
	if err != nil {
		return nil, err
	}
	return manifest.FromSpec(name, object)
}
