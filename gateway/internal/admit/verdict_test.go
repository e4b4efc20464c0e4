package admit_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/admit/admittest"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const (
	forbidden  = pb.Reason_REASON_FORBIDDEN
	invalid    = pb.Reason_REASON_INVALID
	retryLater = pb.Reason_REASON_RETRY_LATER
)

func hang(ctx context.Context, _ *pb.DecisionRequest) (*pb.DecisionResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestCodes(t *testing.T) {
	broken := admittest.Fail(errors.New("broken"))
	for _, test := range []struct {
		answers       []admittest.Answer
		pod, eviction admit.Code
	}{
		{[]admittest.Answer{deny("", 0)}, 403, 429},
		{[]admittest.Answer{deny("", forbidden)}, 403, 403},
		{[]admittest.Answer{deny("", invalid)}, 422, 429},
		{[]admittest.Answer{deny("", retryLater)}, 429, 429},
		{[]admittest.Answer{broken}, 500, 429},
		{[]admittest.Answer{admittest.Respond(&pb.DecisionResponse{})}, 500, 429},
		{[]admittest.Answer{patch(`[]`)}, 500, 429},
		{[]admittest.Answer{deny("", retryLater), deny("", invalid)}, 422, 429},
		{[]admittest.Answer{deny("", invalid), allow(), deny("", forbidden)}, 403, 403},
		{[]admittest.Answer{broken, deny("", invalid)}, 422, 429},
	} {
		var deciders []*admit.Decider
		for i, answer := range test.answers {
			deciders = append(deciders, decider(t, string(rune('a'+i)), answer, rules("CREATE", "pods, pods/eviction")))
		}
		assert.Equal(t, test.pod, recorded(t, "pods.CREATE").Run(deciders...).Refusal.Code)
		assert.Equal(t, test.eviction, recorded(t, "pods.eviction.CREATE").Run(deciders...).Refusal.Code)
	}
}

func TestValidatorsRunAtOnceAndAreReportedInOrder(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(3)
	together := func(d *pb.Deny) admittest.Answer {
		return func(context.Context, *pb.DecisionRequest) (*pb.DecisionResponse, error) {
			arrived.Done()
			arrived.Wait()
			return &pb.DecisionResponse{Verdict: &pb.DecisionResponse_Deny{Deny: d}}, nil
		}
	}
	pods := rules("CREATE", "pods")
	refusal := recorded(t, "pods.CREATE").Run(
		decider(t, "b", together(&pb.Deny{}), pods),
		decider(t, "a", together(&pb.Deny{Message: "two\nlines\x1b[2J"}), pods),
		decider(t, "z", together(&pb.Deny{Message: "too big", Violations: []*pb.Violation{{Field: "spec.x", Message: "over 3"}, {Field: "spec.y"}}}), pods, "priority: -1"),
	).Refusal
	assert.Equal(t, "z: too big: spec.x: over 3, spec.y; a: two lines [2J; b: denied", refusal.Message)
}

func TestFailurePolicyGovernsOnlyFailures(t *testing.T) {
	spec := []string{rules("CREATE", "pods"), "failurePolicy: Ignore", "timeout: 10ms"}
	c := recorded(t, "pods.CREATE")
	assert.NotNil(t, c.Run(decider(t, "a", deny("no", 0), spec...)).Refusal)
	assert.Equal(t, admit.Forbidden, c.Run(decider(t, "a", admittest.Fail(admit.ErrTooLarge), spec...)).Refusal.Code)

	outcome := c.Run(decider(t, "a", admittest.Answer(hang), spec...))
	assert.Nil(t, outcome.Refusal)
	assert.Equal(t, admit.FailedOpen, outcome.Results[0].Status)
	assert.Equal(t, []string{"a: failed, and the request went on without it: context deadline exceeded"}, outcome.Warnings)
	assert.LessOrEqual(t, outcome.Results[0].Request.GetTimeLeft().AsDuration(), 10*time.Millisecond)
}

func TestDecidersWordsReachTheClientButNotTheError(t *testing.T) {
	failing := admittest.Fail(&admit.PrivateError{Public: errors.New("it broke"), Detail: "on hunter2"})
	outcome := recorded(t, "pods.CREATE").Run(decider(t, "a", failing, rules("CREATE", "pods")))
	assert.Equal(t, "a failed: it broke: on hunter2", outcome.Refusal.Message)
	assert.EqualError(t, outcome.Results[0].Err, "it broke")
}

func TestDeciderWithoutEndpointsLetsItsOwnPodsStart(t *testing.T) {
	everything := rules(`"*"`, `"*/*"`)
	in := func(namespace string) *admit.Decider {
		return decider(t, "a", admittest.Fail(admit.ErrNoEndpoints), everything, "endpoint: {service: {name: guard, namespace: "+namespace+"}}")
	}
	for review, passes := range map[string]bool{
		"pods.CREATE": true, "pods.binding.CREATE": true, "bindings.CREATE": true, "pods.status.UPDATE": true,
		"pods.UPDATE": false, "pods.exec.CONNECT": false, "deployments.CREATE": false, "secrets.CREATE": false,
	} {
		assert.Equal(t, passes, recorded(t, review).Run(in("shop")).Refusal == nil, review)
		assert.NotNil(t, recorded(t, review).Run(in("elsewhere")).Refusal, review)
	}
	assert.Nil(t, recorded(t, "pods.status.UPDATE").Set("/object/metadata/annotations/ip", `"a"`).Run(in("shop")).Refusal)
	assert.Nil(t, recorded(t, "serviceaccounts.token.CREATE").Set("/userInfo/groups", `["system:nodes"]`).Run(in("shop")).Refusal)
	assert.NotNil(t, recorded(t, "serviceaccounts.token.CREATE").Run(in("shop")).Refusal)
}

func TestDeciderDoesNotBlockItsOwnCertificate(t *testing.T) {
	down := decider(t, "a", admittest.Fail(errors.New("handshake")), rules(`"*"`, "secrets"), "endpoint: {service: {name: guard, namespace: shop}}")
	update := func(name string) *admit.Outcome {
		secret := `{"metadata":{"name":"` + name + `"}}`
		return recorded(t, "secrets.CREATE").Set("/operation", `"UPDATE"`).Set("/object", secret).Set("/oldObject", secret).Run(down)
	}
	assert.Nil(t, update("guard-postern-tls").Refusal)
	assert.NotNil(t, update("other").Refusal)
}

func TestWarnModeOnlyWarns(t *testing.T) {
	spec := []string{rules("CREATE", "pods"), "mode: Warn", mutate}
	outcome := recorded(t, "pods.CREATE").Run(
		decider(t, "a", deny("no", 0), spec...),
		decider(t, "b", patch(`{"metadata":{"labels":{"x/y":"secret"}}}`), spec...),
		decider(t, "c", admittest.Fail(admit.ErrTooLarge), spec...),
		decider(t, "d", admittest.Fail(errors.New("down")), spec...))
	assert.Nil(t, outcome.Refusal)
	assert.Empty(t, outcome.Patch)
	assert.Equal(t, []string{
		"a: would deny: no",
		"b: would change /metadata/labels/x~1y",
		"c: would deny: the request is too large for the decider",
		"d: failed, and the request went on without it: down",
	}, outcome.Warnings)
}

func TestAuditRunsAfterTheAnswerOnTheObjectOfItsTurn(t *testing.T) {
	c := recorded(t, "pods.CREATE")
	observed := make(chan *admit.Result, 3)
	c.Pipeline.Backlog, c.Pipeline.Observe = admit.NewBacklog(), func(_ *admit.Request, result *admit.Result) { observed <- result }
	answered := make(chan struct{})
	slow := admittest.Answer(func(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
		<-answered
		return patch(`{"spec":{"priorityClassName":"low"}}`)(ctx, request)
	})
	pods := rules("CREATE", "pods")
	outcome := c.Run(
		decider(t, "a", patch(`{"metadata":{"labels":{"before":"1"}}}`), pods, mutate),
		decider(t, "b", slow, pods, mutate, "mode: Audit"),
		decider(t, "c", patch(`{"metadata":{"labels":{"after":"1"}}}`), pods, mutate))
	close(answered)
	assert.NotContains(t, outcome.Patch, "priorityClassName")
	assert.Empty(t, outcome.Warnings)

	<-observed
	<-observed
	audit := <-observed
	assert.Equal(t, admit.WouldPatch, audit.Status)
	assert.Equal(t, "would change /spec/priorityClassName", audit.Why)
	assert.Contains(t, audit.Request.GetObject(), `"before"`)
	assert.NotContains(t, audit.Request.GetObject(), `"after"`)
}

func TestAuditSeesTheParentFromBeforeTheWrite(t *testing.T) {
	c := recorded(t, "deployments.scale.UPDATE")
	observed := make(chan *admit.Result, 1)
	c.Pipeline.Backlog, c.Pipeline.Observe = admit.NewBacklog(), func(_ *admit.Request, result *admit.Result) { observed <- result }
	c.Run(decider(t, "a", allow(), rules("UPDATE", "deployments"), "mode: Audit"))
	assert.Len(t, c.Cluster.Reads(), 1, "read before the answer")
	assert.Equal(t, []string{"/spec/replicas"}, (<-observed).Request.GetChanges())
	assert.Len(t, c.Cluster.Reads(), 1)
}

func TestAuditBacklogIsBounded(t *testing.T) {
	c := recorded(t, "pods.eviction.CREATE")
	var mu sync.Mutex
	counts := map[admit.Status]int{}
	c.Pipeline.Backlog, c.Pipeline.Observe = admit.NewBacklog(), func(_ *admit.Request, result *admit.Result) {
		mu.Lock()
		defer mu.Unlock()
		counts[result.Status]++
	}
	release := make(chan struct{})
	stuck := decider(t, "stuck", admittest.Answer(func(ctx context.Context, request *pb.DecisionRequest) (*pb.DecisionResponse, error) {
		<-release
		return deny("no", 0)(ctx, request)
	}), rules("CREATE", "pods/eviction"), "mode: Audit")
	for range 1030 {
		require.Nil(t, c.Run(stuck).Refusal)
	}
	close(release)
	c.Pipeline.Backlog.Drain(t.Context())
	assert.Equal(t, map[admit.Status]int{admit.WouldDeny: 1024, admit.Dropped: 6}, counts)
}

func TestExemptions(t *testing.T) {
	for exemption, exempt := range map[string]bool{
		"users: [admin]": true,
		"users: [other], groups: ['system:masters']":      true,
		"namespaces: [shop], names: [checkout-0]":         true,
		"users: [admin], expires: '2999-01-01T00:00:00Z'": true,
		"users: [other]":                                  false,
		"users: [admin], namespaces: [other]":             false,
		"namespaces: [shop], names: [other]":              false,
		"users: [admin], expires: '2001-01-01T00:00:00Z'": false,
	} {
		c := recorded(t, "pods.exec.CONNECT")
		guard := decider(t, "guard", deny("no", 0), rules("CONNECT", "pods/exec"), "exemptions: [{reason: on call, "+exemption+"}]")
		outcome := c.Run(guard)
		if assert.Equal(t, exempt, outcome.Refusal == nil, exemption) && exempt {
			assert.Equal(t, []admit.Annotation{{Decider: "guard", Key: "exempted", Value: "on call"}}, outcome.AuditAnnotations)
			c.Cluster.Err = errors.New("no answer")
			assert.Nil(t, c.Run(guard).Refusal, "an exemption holds when lookups fail")
		}
	}
}
