package faults_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

const mebibyte = 1 << 20

// chartValues is what the chart's values.yaml says about memory.
type chartValues struct {
	container
	Stock container `json:"stock"`
}

type container struct {
	Resources  corev1.ResourceRequirements `json:"resources"`
	GoMemLimit string                      `json:"goMemLimit"`
}

func memoryOf(t require.TestingT, process *testbed.Process) procfs.ProcStatus {
	proc, err := procfs.NewProc(process.PID())
	require.NoError(t, err)
	status, err := proc.NewStatus()
	require.NoError(t, err)
	require.NotZero(t, status.VmHWM, "it has ended:\n%s", process.Log())
	return status
}

// assertFits checks that a container's limit would never have killed the process. The
// kernel's high-water mark misses no spike, and includes the pages of the binary.
func (e *env) assertFits(what string, process *testbed.Process, c container) {
	e.Helper()
	peak, limit := int64(memoryOf(e, process).VmHWM)/mebibyte, c.Resources.Limits.Memory().Value()/mebibyte
	e.Logf("measured: %s peaked at %d of %d MiB", what, peak, limit)
	assert.Less(e, peak, limit, "MiB of %s", what)
}

// awaitGoroutines waits until a gateway has about as many as it had when it was idle.
func (e *env) awaitGoroutines(g harness.Gateway, idle int) {
	e.Helper()
	const passing = 5 // a scrape, a renewal of the Lease, a watch that restarts
	var now int
	e.Eventually(func(t *assert.CollectT) {
		now = int(g.Metric(t, "go_goroutines"))
		assert.LessOrEqual(t, now, idle+passing)
	})
	e.Logf("measured: %d goroutines before, %d after", idle, now)
}

// footprint is a gateway's memory in MiB.
type footprint struct {
	// HeapGoal follows from the heap that the last collection found alive. Unlike
	// the heap in use, it does not swing with the garbage.
	HeapGoal float64
	// Anonymous is the resident memory without the pages of the binary.
	Anonymous float64
}

func footprintOf(t require.TestingT, g harness.Gateway) footprint {
	return footprint{g.Metric(t, "go_memstats_next_gc_bytes") / mebibyte, float64(memoryOf(t, g.Process).RssAnon) / mebibyte}
}

func median(samples []footprint) footprint {
	var goals, anonymous []float64
	for _, sample := range samples {
		goals, anonymous = append(goals, sample.HeapGoal), append(anonymous, sample.Anonymous)
	}
	slices.Sort(goals)
	slices.Sort(anonymous)
	return footprint{goals[len(samples)/2], anonymous[len(samples)/2]}
}

// assertFlat allows for the buffers and stacks that are in use at one moment and not at another.
func (e *env) assertFlat(before, after footprint) {
	e.Helper()
	e.Logf("measured: the heap goal went from %.1f to %.1f MiB, and anonymous memory from %.1f to %.1f", before.HeapGoal, after.HeapGoal, before.Anonymous, after.Anonymous)
	assert.Less(e, after.HeapGoal, before.HeapGoal+5)
	assert.Less(e, after.Anonymous, before.Anonymous+8)
}

func TestMemoryDoesNotGrowWithThePods(t *testing.T) {
	t.Parallel()
	e := newMemoryEnv(t)
	const few = 100
	many := sized(2000, 20_000)
	name := func(i int) string { return "pod-" + strconv.Itoa(i) }
	each := func(count int, do func(i int) error) {
		var group errgroup.Group
		group.SetLimit(8)
		for i := range count {
			group.Go(func() error { return do(i) })
		}
		require.NoError(t, group.Wait())
	}
	create := func(i int) error {
		pod := harness.Pod(name(i), "pod="+name(i))
		pod.Annotations = map[string]string{"padding": strings.Repeat("x", 6000)} // to the size of a real one
		_, err := e.Pods().Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	}
	// Only a gateway that has read the Pod can deny with its label.
	visit := func(i int) error {
		for _, err := range []error{e.Evict(name(i), metav1.DryRunAll), e.Client.CoreV1().RESTClient().Post().Namespace(e.Namespace).Resource("pods").Name(name(i)).SubResource("exec").Param("command", "true").Do(t.Context()).Error()} {
			if err == nil || !strings.HasSuffix(err.Error(), "read "+name(i)) {
				return fmt.Errorf("%s was not denied by its label: %w", name(i), err)
			}
		}
		return nil
	}
	each(few, create)
	stock := e.FreeAddr()
	e.startStock(stock)
	e.Declare("reader", harness.On("CREATE, CONNECT", "pods/eviction, pods/exec"), `handler: cel, params: {validations: [{expression: "false", messageExpression: "'read ' + parent.metadata.labels.pod"}]}`)
	g := e.start(e.Alone("--stock-endpoint=" + stock)...)
	e.Eventually(func(t *assert.CollectT) { assert.NoError(t, visit(0)) })
	settle := func() footprint {
		var samples []footprint
		for range 5 {
			each(few, visit)
			samples = append(samples, footprintOf(t, g))
		}
		return median(samples)
	}
	before := settle()

	each(many-few, func(i int) error { return create(few + i) })
	each(many, visit)

	t.Logf("measured: from %d to %d Pods, in %.0f lookups", few, many, g.Metric(t, "postern_lookups_total"))
	e.assertFlat(before, settle())
}
