package faults_test

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// victim is a process that is killed and started again.
type victim struct{ start, kill func() }

func restartable(start func() *testbed.Process) victim {
	var process *testbed.Process
	return victim{func() { process = start() }, func() { process.Kill() }}
}

func TestRandomKillsLetNothingForbiddenThrough(t *testing.T) {
	t.Parallel()
	length, err := time.ParseDuration(cmp.Or(os.Getenv("POSTERN_SOAK_TIME"), sized("8s", "10m")))
	require.NoError(t, err, "POSTERN_SOAK_TIME")
	e, dice := newEnv(t), random(t, 0)

	guard, stamp, stock := e.freeAddr(), e.freeAddr(), e.freeAddr()
	e.declare("guard", on("CREATE, UPDATE, DELETE", "configmaps, deployments, pods"), at(guard), "handler: guard")
	e.declare("stamp", on("CREATE, UPDATE", "configmaps, deployments, pods"), at(stamp), "handler: stamp, phase: Mutate")
	e.declare("sign", on("CREATE, UPDATE", "configmaps, pods"), "handler: defaults, phase: Mutate, params: {always: {metadata: {labels: {signed: stock}}}}")
	service := testbed.NewBalancer(e.listen())
	join := func(flags ...string) gateway {
		g := e.start(append(flags, "--url=https://127.0.0.1:"+service.Port(), "--cert-secret="+e.name, "--stock-endpoint="+stock)...)
		service.Set(g.WebhookAddr, true)
		return g
	}

	var reviewedByKilled, leadersKilled int
	replica := func() victim {
		var g gateway
		return victim{func() { g = join() }, func() {
			reviewedByKilled, leadersKilled = reviewedByKilled+int(g.metric(t, "postern_reviews_total")), leadersKilled+len(g.Logged("leading"))
			g.Kill()
			service.Sever(g.WebhookAddr)
		}}
	}
	victims := []victim{
		restartable(func() *testbed.Process { return e.startTeam(guard) }),
		restartable(func() *testbed.Process { return e.startTeam(stamp) }),
		restartable(func() *testbed.Process { return e.startStock(stock) }),
		replica(), replica(),
	}
	for _, v := range victims {
		v.start()
	}
	// A leak shows only in a replica that lives on. It has a Lease of its own, or it
	// would soon hold the shared one for good, and no leader would be killed again.
	survivor := join("--name="+e.name+"-survivor", unregistered)
	// Left alone, it would also collect all of the API server's connections.
	victims = append(victims, victim{func() { service.Set(survivor.WebhookAddr, true) }, func() { service.Sever(survivor.WebhookAddr) }})
	e.eventually(e.refuses(refusal, forbidden))
	e.eventually(e.stamps)
	idle := survivor.goroutines(t)

	w := e.startWorkload()
	var samples []footprint
	for start := time.Now(); time.Since(start) < length || !w.coversEveryKind(); {
		require.Less(t, time.Since(start), length+patience, "too little happened: %v", w)
		for _, i := range dice.Perm(len(victims)) {
			down := []victim{victims[i]}
			if dice.IntN(4) == 0 {
				down = append(down, victims[(i+1)%len(victims)])
			}
			for _, v := range down {
				v.kill()
			}
			time.Sleep(time.Duration(dice.IntN(300)) * time.Millisecond)
			for _, v := range down {
				v.start()
			}
			w.carryOn(20 + dice.IntN(sized(50, 500)))
			samples = append(samples, survivor.footprint(t))
		}
	}
	w.finish()

	reviewedBySurvivor := int(survivor.metric(t, "postern_reviews_total"))
	t.Logf("measured: %d outages, %d leaders killed; %d reviews by replicas that were killed, %d by the survivor; %v",
		len(samples), leadersKilled, reviewedByKilled, reviewedBySurvivor, w)
	assert.Positive(t, leadersKilled)
	assert.Positive(t, reviewedByKilled)
	assert.Positive(t, reviewedBySurvivor)
	service.Sever(survivor.WebhookAddr)
	e.awaitGoroutines(survivor, idle)
	third := len(samples) / 3 // the first is for warming up
	e.assertFlat(median(samples[third:2*third]), median(samples[2*third:]))
}

// stamps is a check that a write passes, with the mutation of the handler "stamp".
func (e *env) stamps(t *assert.CollectT) {
	stored, err := e.write("serial=0")
	require.NoError(t, err)
	assert.Equal(t, "0", stored.Labels["stamp"])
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

// repeat does something in the background, again and again, until stop is called or the test ends.
func (e *env) repeat(do func()) (stop func()) {
	ctx, cancel := context.WithCancel(e.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			do()
			time.Sleep(5 * time.Millisecond) // a write that fails at once must not take a whole core
		}
	})
	stop = func() { cancel(); running.Wait() }
	e.Cleanup(stop)
	return stop
}
