// Package status is the leader's care of each Decider: it keeps the decider's
// certificate issued, and writes into the Decider whether it works and how to fix it.
package status

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/register"
	"github.com/postern-dev/postern/gateway/internal/remote"
	"github.com/postern-dev/postern/gateway/internal/roster"
	"github.com/postern-dev/postern/gateway/internal/watch"
)

const (
	// A Decider that is not ready is looked at more often: someone is waiting for it.
	readyInterval   = 15 * time.Second
	unreadyInterval = 3 * time.Second
	// registrationWait spares a new Decider a status that is wrong a moment later.
	registrationWait = 500 * time.Millisecond
	passTimeout      = time.Minute
)

// Reporter writes the status of a cluster's Deciders.
type Reporter struct {
	Deciders *roster.Cluster
	Dynamic  dynamic.Interface
	Typed    kubernetes.Interface
	Pool     *remote.Pool
	Issuer   *Issuer
	// Registration is nil if the gateway registers nothing.
	Registration func() register.State
	Log          *slog.Logger
}

// Run reports until the context ends. It writes only what has changed.
func (r *Reporter) Run(ctx context.Context) {
	for {
		interval := unreadyInterval
		if r.pass(ctx) {
			interval = readyInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		case <-r.Deciders.Changed:
			select {
			case <-ctx.Done():
			case <-time.After(registrationWait):
			}
		}
	}
}

// pass reports whether every Decider is ready.
func (r *Reporter) pass(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	api := newAPI(ctx, r.Typed)
	var unready atomic.Bool
	var group errgroup.Group
	group.SetLimit(16)
	for _, member := range r.Deciders.Members() {
		group.Go(func() error {
			conditions := r.conditions(ctx, member, api)
			if !meta.IsStatusConditionTrue(conditions, ready) {
				unready.Store(true)
			}
			if err := r.write(ctx, member, conditions); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return err
			}
			unready.Store(true)
			return nil
		})
	}
	err := group.Wait()
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("a Decider's status was not written", "error", err)
	}
	return err == nil && !unready.Load()
}

func (r *Reporter) write(ctx context.Context, member roster.Member, conditions []metav1.Condition) error {
	stored := storedConditions(member)
	inForce, _, _ := unstructured.NestedFieldNoCopy(member.Object.Object, "status", "inForce")
	changed := !equality.Semantic.DeepEqual(inForce, member.Spec)
	for _, condition := range conditions {
		condition.ObservedGeneration = member.Object.GetGeneration()
		// Connection errors differ in ports and addresses, which is no news.
		if old := meta.FindStatusCondition(stored, condition.Type); old != nil &&
			old.Reason == unreachable && condition.Reason == unreachable && old.ObservedGeneration == condition.ObservedGeneration {
			continue
		}
		changed = meta.SetStatusCondition(&stored, condition) || changed
	}
	if !changed {
		return nil
	}
	status := map[string]any{"conditions": stored}
	if member.Spec != nil {
		status["inForce"] = member.Spec
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": member.Object.GetResourceVersion()},
		{"op": "add", "path": "/status", "value": status},
	})
	if err != nil {
		return err
	}
	_, err = r.Dynamic.Resource(roster.Resource()).Patch(ctx, member.Object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "postern"}, "status")
	return err
}

func storedConditions(member roster.Member) []metav1.Condition {
	content, _, _ := unstructured.NestedMap(member.Object.Object, "status")
	status, err := watch.As[v1alpha1.DeciderStatus](&unstructured.Unstructured{Object: content})
	if err != nil {
		return nil // garbled, and about to be written anew
	}
	return status.Conditions
}
