package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

const (
	writers = 6
	// lastName is that of the objects that are written last, for the watches to catch up with.
	lastName = "last"
)

// workload is a mix of allowed and forbidden writes. It checks each answer and, since
// an answer can be lost, also each version that is stored.
type workload struct {
	*env
	serial, acknowledged, stored atomic.Int64
	stops                        []func()
	caughtUp                     []chan struct{}

	mu     sync.Mutex
	counts map[string]int // by "KIND OUTCOME"
}

func (e *env) startWorkload() *workload {
	w := &workload{env: e, counts: map[string]int{}}
	var own []string
	for i := range writers {
		own = append(own, fmt.Sprint("writer-", i))
		w.createAll(own[i])
	}
	for _, resource := range []schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithResource("configmaps"), corev1.SchemeGroupVersion.WithResource("pods"), appsv1.SchemeGroupVersion.WithResource("deployments"),
	} {
		w.follow(resource)
	}
	for i, name := range own {
		dice := random(e.T, 1+i)
		w.stops = append(w.stops, e.Repeat(5*time.Millisecond, func() { w.writeOne(name, dice) }))
	}
	return w
}

// createAll makes a ConfigMap, a Deployment and a held Pod of one name.
func (w *workload) createAll(name string) {
	pod, ctx, options := harness.Pod(name, "held=true", "serial=0"), w.Context(), metav1.CreateOptions{}
	w.Eventually(func(t *assert.CollectT) { // the API server may still hold a connection to a dead replica
		_, err := w.Client.CoreV1().ConfigMaps(w.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: pod.ObjectMeta}, options)
		assert.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
		_, err = w.Pods().Create(ctx, pod, options)
		assert.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
		_, err = w.Client.AppsV1().Deployments(w.Namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
		}}, options)
		assert.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
	})
}

func (w *workload) writeOne(own string, dice *rand.Rand) {
	ctx, forbid, serial := w.Context(), dice.IntN(2) == 0, strconv.FormatInt(w.serial.Add(1), 10)
	labels, fresh := []string{"serial=" + serial, "forbidden=" + strconv.FormatBool(forbid)}, "object-"+serial
	switch configMaps := w.Client.CoreV1().ConfigMaps(w.Namespace); dice.IntN(4) {
	case 0:
		created, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: harness.Meta(fresh, labels...)}, metav1.CreateOptions{})
		if w.count("create", forbid, err) {
			w.assertMutated(created, serial)
			_ = configMaps.Delete(ctx, fresh, metav1.DeleteOptions{}) // only to keep etcd small
		}
	case 1:
		updated, err := configMaps.Update(ctx, &corev1.ConfigMap{ObjectMeta: harness.Meta(own, labels...)}, metav1.UpdateOptions{})
		if w.count("update", forbid, err) {
			w.assertMutated(updated, serial)
		}
	case 2:
		odd := int32(1 + 2*dice.IntN(mostReplicas/2))
		if forbid {
			odd += mostReplicas
		}
		scale := &autoscalingv1.Scale{ObjectMeta: harness.Meta(own), Spec: autoscalingv1.ScaleSpec{Replicas: odd}}
		scale, err := w.Client.AppsV1().Deployments(w.Namespace).UpdateScale(ctx, own, scale, metav1.UpdateOptions{})
		if w.count("scale", forbid, err) {
			assert.Equal(w, odd+1, scale.Spec.Replicas)
		}
	case 3:
		if forbid {
			w.count("eviction", true, w.Evict(own))
		} else if pod, err := w.Pods().Create(ctx, harness.Pod(fresh, labels...), metav1.CreateOptions{}); w.count("create", false, err) {
			w.assertMutated(pod, serial)
			w.count("eviction", false, w.Evict(fresh))
		}
	}
}

func (w *workload) assertMutated(object metav1.Object, serial string) {
	assert.Subset(w, object.GetLabels(), map[string]string{"stamp": serial, "signed": "stock"}, object.GetName())
}

// count checks the answer to a write, and reports whether it was acknowledged.
func (w *workload) count(kind string, forbid bool, err error) bool {
	switch {
	case err == nil:
		assert.False(w, forbid, "a forbidden %s was acknowledged", kind)
		kind += " allowed"
		w.acknowledged.Add(1)
	case strings.Contains(err.Error(), refusal):
		assert.True(w, forbid, "an innocent %s was denied", kind)
		kind += " denied"
	case forbid:
		kind = "forbidden in an outage"
	default:
		kind = "innocent in an outage"
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[kind]++
	return err == nil
}

func (w *workload) follow(resource schema.GroupVersionResource) {
	objects := w.Dynamic.Resource(resource).Namespace(w.Namespace)
	list, err := objects.List(w.Context(), metav1.ListOptions{})
	require.NoError(w, err)
	// It goes on from the last version seen, or ends: it never skips one.
	watcher, err := watchtools.NewRetryWatcherWithContext(w.Context(), list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return objects.Watch(ctx, options)
		},
	})
	require.NoError(w, err)
	caughtUp := make(chan struct{})
	w.caughtUp = append(w.caughtUp, caughtUp)
	w.Cleanup(func() { <-caughtUp })
	go func() {
		defer close(caughtUp)
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(*unstructured.Unstructured)
			if !assert.True(w, ok, "the watch broke: %v", event.Object) || object.GetName() == lastName {
				return
			}
			w.checkStored(object, event.Type == watch.Deleted)
		}
		assert.Error(w, w.Context().Err(), "the watch of %s ended early", resource.Resource)
	}()
}

func (w *workload) checkStored(object *unstructured.Unstructured, deleted bool) {
	w.stored.Add(1)
	labels := object.GetLabels()
	assert.False(w, labels["forbidden"] == "true", "%s was stored", object.GetName())
	assert.False(w, labels["held"] == "true" && (deleted || object.GetDeletionTimestamp() != nil), "%s was evicted", object.GetName())
	if replicas, scales, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); scales {
		assert.True(w, replicas <= mostReplicas && replicas%2 == 0, "%d replicas were stored", replicas)
	} else {
		w.assertMutated(object, labels["serial"])
	}
}

// carryOn returns after some more writes have been acknowledged.
func (w *workload) carryOn(writes int) {
	w.Helper()
	goal := w.acknowledged.Load() + int64(writes)
	w.Eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, w.acknowledged.Load(), goal, "%v", w) })
}

// coversEveryKind reports whether enough has happened for a pass to mean something.
func (w *workload) coversEveryKind() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	least := min(w.counts["forbidden in an outage"], w.counts["innocent in an outage"])
	for _, kind := range []string{"create", "update", "scale", "eviction"} {
		least = min(least, w.counts[kind+" allowed"], w.counts[kind+" denied"])
	}
	return least >= sized(30, 300)
}

// finish stops writing, and waits until all that was stored has been checked.
func (w *workload) finish() {
	for _, stop := range w.stops {
		stop()
	}
	w.createAll(lastName)
	for _, caughtUp := range w.caughtUp {
		harness.Receive(w, caughtUp)
	}
	assert.GreaterOrEqual(w, w.stored.Load(), w.acknowledged.Load(), "the watches saw too little")
}

func (w *workload) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprint(w.stored.Load(), " stored versions checked; writes: ", w.counts)
}
