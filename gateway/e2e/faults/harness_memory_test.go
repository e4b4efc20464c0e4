package faults_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/gateway/internal/testbed"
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

func readChart() (values chartValues, err error) {
	text, err := os.ReadFile(filepath.Join(root, "deploy", "charts", "postern", "values.yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, &values)
	}
	return values, err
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

func (g gateway) metrics(t require.TestingT) string {
	text, err := testbed.Get(context.Background(), http.DefaultClient, "http://"+g.MetricsAddr+"/metrics")
	require.NoError(t, err)
	return string(text)
}

// metric adds up the series of a name.
func (g gateway) metric(t require.TestingT, name string) (sum float64) {
	series := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(g.metrics(t), -1)
	require.NotEmpty(t, series, name)
	for _, found := range series {
		value, err := strconv.ParseFloat(found[1], 64)
		require.NoError(t, err)
		sum += value
	}
	return sum
}

func (g gateway) goroutines(t require.TestingT) int { return int(g.metric(t, "go_goroutines")) }

// awaitGoroutines waits until a gateway has about as many as it had when it was idle.
func (e *env) awaitGoroutines(g gateway, idle int) {
	e.Helper()
	const passing = 5 // a scrape, a renewal of the Lease, a watch that restarts
	var now int
	e.eventually(func(t *assert.CollectT) {
		now = g.goroutines(t)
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

func (g gateway) footprint(t require.TestingT) footprint {
	return footprint{g.metric(t, "go_memstats_next_gc_bytes") / mebibyte, float64(memoryOf(t, g.Process).RssAnon) / mebibyte}
}
