package install_test

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

// TestEvictionBurst drains from a ServiceAccount. Without the chart's FlowSchema,
// the gateway's lookups would share a priority level with the evictions that wait for them.
func TestEvictionBurst(t *testing.T) {
	t.Parallel()
	pods, concurrency := 300, 200
	if os.Getenv("POSTERN_SOAK") == "1" {
		pods = 2000
	}
	isHeld := func(i int) bool { return i%2 == 0 }
	name := func(i int) string { return "pod-" + strconv.Itoa(i) }
	each := func(do func(i int) error) error {
		var group errgroup.Group
		group.SetLimit(concurrency)
		for i := range pods {
			group.Go(func() error { return do(i) })
		}
		return group.Wait()
	}

	c := newCluster(t, "--max-requests-inflight=60", "--max-mutating-requests-inflight=30")
	c.install()
	c.start()
	c.start()
	c.Sh(`kubectl apply -f deploy/examples/eviction-guard.yaml
		kubectl -n shop create role drainer --verb create --resource pods/eviction
		kubectl -n shop create rolebinding drainer --role drainer --serviceaccount shop:default`)
	require.NoError(t, each(func(i int) error {
		_, err := c.Client.CoreV1().Pods(shop).Create(c.Context(), pod(name(i), isHeld(i)), metav1.CreateOptions{})
		return err
	}))
	c.Eventually(c.held(name(0), evictable))
	drainer := c.as(shop, "default")
	dispatchedBefore, lookupsBefore := c.dispatchedAndLookups()

	var retried atomic.Int64
	start := time.Now()
	require.NoError(t, each(func(i int) error {
		for deadline := time.Now().Add(harness.Patience); ; time.Sleep(time.Second) {
			err := c.EvictAs(drainer, name(i))
			switch {
			case !apierrors.IsTooManyRequests(err) || time.Now().After(deadline):
				return err
			case isHeld(i) && strings.Contains(err.Error(), evictable):
				return nil
			}
			retried.Add(1)
		}
	}))
	t.Logf("measured: %d evictions at %d concurrent took %s, with %d retries", pods, concurrency, time.Since(start).Round(time.Millisecond), retried.Load())

	left, err := c.Client.CoreV1().Pods(shop).List(c.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, left.Items, pods/2)
	for _, kept := range left.Items {
		assert.Equal(t, pod(kept.Name, true).Labels, kept.Labels, "%s was not evicted", kept.Name)
	}
	dispatched, lookups := c.dispatchedAndLookups()
	assert.GreaterOrEqual(t, lookups-lookupsBefore, pods)
	assert.GreaterOrEqual(t, dispatched-dispatchedBefore, lookups-lookupsBefore)
}

// dispatchedAndLookups returns how many requests the API server has run in the
// chart's priority level, and how many lookups the gateway has made.
func (c cluster) dispatchedAndLookups() (dispatched, lookups int) {
	for _, r := range c.replicas {
		lookups += int(r.Metric(c, `postern_lookups_total{outcome="found"}`))
	}
	return int(harness.Sum(c, c.Kubectl("get", "--raw=/metrics").Stdout, `apiserver_flowcontrol_dispatched_requests_total{flow_schema="postern",priority_level="postern"}`)), lookups
}
