package install_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The Deciders that are in force throughout, all fail-closed. Those called moving
// are edited, and the others are not.
const (
	steadyGuard, movingGuard = "steady-guard", "moving-guard"
	steadyStamp, movingStamp = "steady-stamp", "moving-stamp"
)

func TestNoRequestFails(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install()
	c.start()
	c.start()
	team := c.newTeam()
	c.apply(steadyStamp, onConfigMaps, "phase: Mutate, handler: defaults, params: {always: {metadata: {labels: {"+steadyStamp+": stamped}}}}")
	guard, stamp := onConfigMaps+", handler: refuse, "+team.endpoint, onConfigMaps+", phase: Mutate, handler: stamp, "+team.endpoint
	c.apply(steadyGuard, guard)
	c.apply(movingGuard, guard)
	c.apply(movingStamp, stamp)
	c.settled(steadyGuard, movingGuard, steadyStamp, movingStamp)
	edit := c.apply // not a step's, whose Deciders end with it

	c.step("while Deciders are added, edited and removed", func(c cluster) {
		w := c.startWriters()
		for i, fields := range []string{
			"priority: 0", // the selectors that the steady ones have
			selecting("objectSelector", "a"),
			selecting("namespaceSelector", "b") + ", priority: -5",
			"groups: [system:masters], priority: 5, reinvocationPolicy: IfNeeded",
			"priority: 0",
		} {
			// Passing ones come between the others in the order, and so split their entries.
			passing := fmt.Sprint("passing-", i)
			c.apply(passing+"-guard", guard, fields)
			c.apply(passing+"-stamp", stamp, fields)
			c.eventually(c.enforced(passing + "-guard"))
			w.carryOn()
			for _, fields := range []string{selecting("objectSelector", passing), fields} {
				edit(movingGuard, guard, fields)
				edit(movingStamp, stamp, fields)
				w.carryOn()
			}
			c.settled(movingGuard, movingStamp)
			c.remove(passing + "-guard")
			c.remove(passing + "-stamp")
			w.carryOn()
		}
	})

	c.step("while each replica restarts in turn", func(c cluster) {
		w := c.startWriters()
		for i, old := range c.replicas {
			// The API server connects anew for a new path, so two of them reach both replicas.
			reviews := regexp.MustCompile(`postern_reviews_total.*`)
			before := reviews.FindAllString(c.metrics(old), -1)
			edit(movingGuard, guard, selecting("objectSelector", fmt.Sprint("restart-", i)))
			edit(movingStamp, stamp, selecting("objectSelector", fmt.Sprint("restart-", i)))
			c.eventually(func(t *assert.CollectT) { assert.NotEqual(t, before, reviews.FindAllString(c.metrics(old), -1)) })
			c.stop(old)
			c.start()
			w.carryOn()
		}
	})

	c.step("while the leader hands over", func(c cluster) {
		w := c.startWriters()
		c.start() // as in a rollout, the new replica comes first
		c.stop(c.leader())
		c.apply("after-handover", guard, selecting("objectSelector", "handover"))
		c.timed("a new leader has registered", c.enforced("after-handover"))
		w.carryOn()
	})

	c.step("while the CAs rotate", func(c cluster) {
		rotate(c, team, func(round int) { edit(movingGuard, guard, selecting("objectSelector", fmt.Sprint("round-", round))) })
	})

	c.step("while a killed leader's Lease runs out", func(c cluster) {
		leader := c.leader()
		c.withdraw(leader) // what is in flight on a killed replica does fail
		w := c.startWriters()
		c.kill(leader)
		edit(movingGuard, guard, selecting("objectSelector", "leaderless"))
		edit(movingStamp, stamp, selecting("objectSelector", "leaderless"))
		c.apply("after-kill", guard, selecting("objectSelector", "kill"))
		c.timed("a new leader has registered", c.enforced("after-kill"))
		w.carryOn()
	})
}

// selecting returns a selector that matches everything, and equals no other.
func selecting(field, name string) string {
	return fmt.Sprintf("%s: {matchExpressions: [{key: not-%s, operator: DoesNotExist}]}", field, name)
}

// rotate takes the CAs through a whole rotation. Established connections would
// survive any mistake, so it keeps forcing new ones on both sides of the gateway.
func rotate(c cluster, team *team, newPath func(round int)) {
	w := c.startWriters()
	oldCA, oldBundle := c.secret(c.t, home, "postern-certs").Data["current-webhook-ca.crt"], c.secret(c.t, db, "guard-postern-tls").Data["ca.crt"]
	c.sh(c.fromManual("certificates.md", "postern.dev/rotate"))

	connections := map[string][2]int{} // by stage: to the gateway, and to the decider
	for round, deadline := 0, time.Now().Add(patience); connections["done"] == [2]int{}; round++ {
		require.True(c.t, time.Now().Before(deadline), "the rotation is stuck after %v", connections)
		stage := "done"
		switch data := c.secret(c.t, home, "postern-certs").Data; {
		case data["previous-webhook-ca.crt"] != nil:
			stage = "new CA signs"
		case string(data["current-webhook-ca.crt"]) == string(oldCA):
			stage = "old CA signs"
		}
		toGateway, toDecider := c.service.Connections(), team.service.Connections()
		newPath(round)
		c.roll(team)
		c.eventually(func(t *assert.CollectT) {
			assert.Greater(t, c.service.Connections(), toGateway)
			assert.Greater(t, team.service.Connections(), toDecider)
		})
		w.carryOn()
		connections[stage] = [2]int{connections[stage][0] + c.service.Connections() - toGateway, connections[stage][1] + team.service.Connections() - toDecider}
	}
	c.t.Log("new connections to the gateway and to the decider:", connections)

	c.eventually(func(t *assert.CollectT) {
		newCA := c.secret(t, home, "postern-certs").Data["current-webhook-ca.crt"]
		for _, webhook := range c.validating(t).Webhooks {
			assert.Equal(t, string(newCA), string(webhook.ClientConfig.CABundle))
		}
		assert.NotContains(t, string(c.secret(t, db, "guard-postern-tls").Data["ca.crt"]), string(oldBundle))
	})
	c.roll(team)
	w.carryOn()
}

// writers create allowed and forbidden objects until the step ends, and fail it for
// every wrong answer.
type writers struct {
	cluster
	answers, wrong atomic.Int64
}

func (c cluster) startWriters() *writers {
	c.t.Helper()
	w := &writers{cluster: cluster{c.owner, c.shared}} // so that the step's end cancels no request
	kinds := []string{"", steadyGuard, "", movingGuard}
	c.eventually(func(t *assert.CollectT) {
		for _, kind := range kinds {
			assert.NoError(t, w.writeOnce(kind))
		}
	})
	ctx, cancel := context.WithTimeout(c.ctx(), 5*patience)
	var running sync.WaitGroup
	for _, kind := range kinds {
		running.Go(func() {
			wait.UntilWithContext(ctx, func(context.Context) {
				if err := w.writeOnce(kind); err != nil && w.wrong.Add(1) <= 5 {
					c.t.Errorf("at %s: %v", time.Now().Format(time.StampMilli), err)
				}
				w.answers.Add(1)
			}, 40*time.Millisecond)
		})
	}
	c.t.Cleanup(func() {
		cancel()
		running.Wait()
		c.t.Logf("measured: %d wrong answers to %d writes", w.wrong.Load(), w.answers.Load())
	})
	w.carryOn()
	return w
}

func (w *writers) writeOnce(forbiddenBy string) error {
	written, err := w.write(shop, forbiddenBy)
	switch {
	case forbiddenBy != "" && err == nil:
		return fmt.Errorf("what %s forbids was stored", forbiddenBy)
	case forbiddenBy != "" && apierrors.IsForbidden(err) && strings.Contains(err.Error(), refusal(forbiddenBy)):
		return nil
	case err != nil:
		return fmt.Errorf("a request failed: %w", err)
	case written.Labels[steadyStamp] == "" || written.Labels[movingStamp] == "":
		return fmt.Errorf("a mutator was left out: the labels are %v", written.Labels)
	}
	return nil
}

// carryOn returns after some more writes.
func (w *writers) carryOn() {
	enough := w.answers.Load() + 24
	for deadline := time.Now().Add(patience); w.answers.Load() < enough && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	assert.GreaterOrEqual(w.t, w.answers.Load(), enough, "the writers are stuck")
}
