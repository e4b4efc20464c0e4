//go:build cluster

package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

// The Deciders that are in force throughout, all fail-closed. Those called moving
// are edited, and the others are not.
const (
	steadyGuard, movingGuard = "steady-guard", "moving-guard"
	steadyStamp, movingStamp = "steady-stamp", "moving-stamp"
)

func TestNoRequestFails(t *testing.T) {
	e := newEnv(t)
	team := e.installTeam()
	guard, stamp := harness.OnConfigMaps+", handler: refuse, "+team.endpoint, harness.OnConfigMaps+", phase: Mutate, handler: sign, "+team.endpoint
	e.enforce(steadyGuard, team)
	e.Apply(steadyStamp, harness.OnConfigMaps, "phase: Mutate, handler: defaults, params: {always: {metadata: {labels: {"+steadyStamp+": signed}}}}")
	// Not a step's Apply, whose Deciders end with it.
	edit := func(fields string) {
		e.Apply(movingGuard, guard, fields)
		e.Apply(movingStamp, stamp, fields)
	}
	// The API server connects anew for a new path.
	newPaths := func() { edit(harness.Selecting("objectSelector", harness.UniqueName())) }
	edit("")
	e.Settled(movingGuard, steadyStamp, movingStamp)
	step := func(name string, run func(env, *writers)) {
		e.step(name, func(e env) {
			w := e.startWriters()
			run(e, w)
			w.carryOn()
		})
	}
	registers := func(e env, name string) {
		e.Apply(name, guard, harness.Selecting("objectSelector", name))
		e.Timed("a new leader has registered", e.Enforced(name))
	}

	step("while Deciders are added, edited and removed", func(e env, w *writers) {
		for i, fields := range []string{
			"priority: 0", // the selectors that the steady ones have
			harness.Selecting("objectSelector", "a"),
			harness.Selecting("namespaceSelector", "b") + ", priority: -5",
			"groups: [system:authenticated], priority: 5, reinvocationPolicy: IfNeeded",
			"priority: 0",
		} {
			// Passing ones come between the others in the order, and so split their webhooks.
			passing := fmt.Sprint("passing-", i)
			e.Apply(passing+"-guard", guard, fields)
			e.Apply(passing+"-stamp", stamp, fields)
			e.Eventually(e.Enforced(passing + "-guard"))
			w.carryOn()
			for _, fields := range []string{harness.Selecting("objectSelector", passing), fields} {
				edit(fields)
				w.carryOn()
			}
			e.Settled(movingGuard, movingStamp)
			e.Remove(passing + "-guard")
			e.Remove(passing + "-stamp")
			w.carryOn()
		}
	})

	step("while the gateway rolls out", func(e env, w *writers) {
		for _, replica := range e.podsIn(home) {
			before := harness.Sum(e, e.metrics(replica), "postern_reviews_total")
			e.Eventually(func(t *assert.CollectT) {
				newPaths()
				w.carryOn()
				assert.Greater(t, harness.Sum(t, e.metrics(replica), "postern_reviews_total"), before, "%s has no traffic to hand over", replica)
			})
		}
		e.restart(home, "postern")
	})

	step("while the decider rolls out", func(e env, _ *writers) { e.restart(team.namespace, "guard") })

	step("while helm upgrades both charts", func(e env, _ *writers) {
		old := slices.Concat(e.podsIn(home), e.podsIn(team.namespace))
		e.Sh("helm upgrade guard deploy/charts/decider --reuse-values --set podAnnotations.version=two -n " + team.namespace)
		e.upgrade("--set settings.log-level=warn")
		e.awaitRollout(team.namespace, "guard")
		for _, pod := range slices.Concat(e.podsIn(home), e.podsIn(team.namespace)) {
			assert.NotContains(e, old, pod)
		}
	})

	step("while the leader hands over", func(e env, _ *writers) {
		var leader string
		e.Eventually(func(t *assert.CollectT) {
			leader, _, _ = strings.Cut(e.Kubectl("-n", home, "get", "lease/postern", "-o=jsonpath={.spec.holderIdentity}").Stdout, "_")
			assert.Contains(t, e.podsIn(home), leader)
		})
		e.Kubectl("-n", home, "delete", "pod", leader, "--wait=false")
		registers(e, "after-handover")
	})

	step("while the CAs rotate", func(e env, w *writers) { rotate(e, w, team, newPaths) })

	// What is in flight on a killed replica does fail, so this leaves only its Lease.
	step("while a killed leader's Lease runs out", func(e env, _ *writers) {
		e.Kubectl("-n", home, "patch", "lease/postern", "--type=merge", `--patch={"spec": {"holderIdentity": "killed"}}`)
		e.Eventually(func(t *assert.CollectT) {
			assert.NotEqual(t, "killed", e.Kubectl("-n", home, "get", "lease/postern", "-o=jsonpath={.spec.holderIdentity}").Stdout)
			newPaths()
		})
		registers(e, "after-kill")
	})
}

// rotate takes the CAs through a whole rotation. Established connections would
// survive any mistake, so it keeps forcing new ones on both sides of the gateway.
func rotate(e env, w *writers, team team, newPaths func()) {
	authorities := func(t require.TestingT) map[string][]byte { return e.Secret(t, home, "postern-certs").Data }
	trusted := func(t require.TestingT) string {
		return string(e.Secret(t, team.namespace, "guard-postern-tls").Data["ca.crt"])
	}
	oldCA, oldBundle := authorities(e)["current-webhook-ca.crt"], trusted(e)
	e.Sh(e.FromManual("certificates.md", "postern.dev/rotate"))

	rounds := map[string]int{}
	for deadline := time.Now().Add(harness.Patience); rounds["done"] == 0; {
		require.True(e, time.Now().Before(deadline), "the rotation is stuck after %v", rounds)
		switch data := authorities(e); {
		case data["previous-webhook-ca.crt"] != nil:
			rounds["new CA signs"]++
		case bytes.Equal(data["current-webhook-ca.crt"], oldCA):
			rounds["old CA signs"]++
		default:
			rounds["done"]++
		}
		newPaths()
		e.restart(team.namespace, "guard")
		w.carryOn()
	}
	assert.Len(e, rounds, 3, "each stage must have seen new connections")

	e.Eventually(func(t *assert.CollectT) {
		for _, webhook := range e.Validating(t, "postern").Webhooks {
			assert.Equal(t, string(authorities(t)["current-webhook-ca.crt"]), string(webhook.ClientConfig.CABundle))
		}
		assert.NotContains(t, trusted(t), oldBundle)
	})
	e.restart(team.namespace, "guard")
}

// writers create allowed and forbidden objects until the step ends, and fail it for
// every wrong answer.
type writers struct {
	env
	answers, wrong atomic.Int64
}

func (e env) startWriters() *writers {
	w, kinds := &writers{env: e}, []string{"", steadyGuard, "", movingGuard}
	e.Eventually(func(t *assert.CollectT) {
		for _, kind := range kinds {
			assert.NoError(t, w.writeOnce(kind))
		}
	})
	e.Cleanup(func() { e.Logf("measured: %d wrong answers to %d writes", w.wrong.Load(), w.answers.Load()) })
	for _, kind := range kinds {
		e.Repeat(40*time.Millisecond, func() {
			if err := w.writeOnce(kind); err != nil && w.wrong.Add(1) <= 5 {
				e.Errorf("at %s: %v", time.Now().Format(time.StampMilli), err)
			}
			w.answers.Add(1)
		})
	}
	w.carryOn()
	return w
}

func (w *writers) writeOnce(forbiddenBy string) error {
	written, err := w.Write(harness.ForbiddenBy(forbiddenBy))
	switch {
	case forbiddenBy != "" && err == nil:
		return fmt.Errorf("what %s forbids was stored", forbiddenBy)
	case forbiddenBy != "" && apierrors.IsForbidden(err) && strings.Contains(err.Error(), harness.Refusal(forbiddenBy)):
		return nil
	case err != nil:
		return fmt.Errorf("a request failed: %w", err)
	case written.Labels[steadyStamp] == "" || written.Labels[movingStamp] == "":
		return fmt.Errorf("a mutator was left out: the labels are %v", written.Labels)
	}
	return w.Client.CoreV1().ConfigMaps(w.Namespace).Delete(context.Background(), written.Name, metav1.DeleteOptions{})
}

// carryOn returns after some more writes.
func (w *writers) carryOn() {
	enough := w.answers.Load() + 24
	w.Eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, w.answers.Load(), enough, "the writers are stuck") })
}
