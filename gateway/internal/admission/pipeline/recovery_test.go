package pipeline_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
)

// deciderPods has the Service web in the namespace shop, which the Deployment web runs.
type deciderPods struct{ down bool }

func (p deciderPods) Down(_ context.Context, namespace string) []*v1alpha1.Endpoint {
	if !p.down || namespace != "shop" {
		return nil
	}
	return []*v1alpha1.Endpoint{{Service: &v1alpha1.Service{Namespace: "shop", Name: "web", Port: 9443}}}
}

func (deciderPods) WorkloadOf(context.Context, *v1alpha1.Service) (string, error) { return "d", nil }

const itself, another = "endpoint: {service: {namespace: shop, name: web}}", "endpoint: {service: {namespace: db, name: guard}}"

func recovers(t *testing.T, c *pipelinetest.Case, pods deciderPods, failure error, spec ...string) bool {
	c.Options.DeciderPods = pods
	outcome := c.Run(decider(t, "a", pipelinetest.Fail(failure), append(spec, rules(`"*"`, `"*/*"`), "includeHousekeeping: true")...))
	require.Equal(t, outcome.Refusal == nil, outcome.Results[0].Status == pipeline.Recovery)
	return outcome.Refusal == nil
}

func TestADeciderThatIsDownLetsOnlyADecidersOwnPodsStart(t *testing.T) {
	const binding, secret = `{kind: Binding, metadata: {name: web-1-x}}`, `{metadata: {name: web-postern-tls}}`
	for name, c := range map[string]struct {
		*pipelinetest.Case
		passes bool
	}{
		"its Pod":                    {inWeb(t, byReplicaSets, "pods", "", webPod), true},
		"its ReplicaSet":             {inWeb(t, byDeployments, "replicasets.apps", "", replicaSet), true},
		"scaling that up":            {inWeb(t, byDeployments, "replicasets.apps", replicaSet, edited(replicaSet, "replicas: 0", "replicas: 2")), true},
		"scheduling":                 {inWeb(t, "system:kube-scheduler", "pods/binding", "", binding), true},
		"a network plugin's note":    {inWeb(t, controller+"calico-node", "pods/status", webPod, edited(webPod, "labels:", "annotations: {ip: a}, labels:")), true},
		"housekeeping":               {inWeb(t, controller+"endpointslice-controller", "endpointslices.discovery.k8s.io", "", "{}"), true},
		"its certificate":            {inWeb(t, "gateway", "secrets", secret, secret), true},
		"scaling its Deployment":     {inWeb(t, "alice", "deployments.apps", deployment, edited(deployment, "replicas: 0", "replicas: 2")), true},
		"editing its Deployment":     {inWeb(t, "alice", "deployments.apps", deployment, edited(deployment, "image: a", "image: b")), false},
		"scaling another":            {inWeb(t, "alice", "deployments.apps", `{metadata: {uid: e}}`, `{metadata: {uid: e}, spec: {replicas: 2}}`), false},
		"another Secret":             {inWeb(t, "gateway", "secrets", `{metadata: {name: a}}`, `{metadata: {name: a}}`), false},
		"a user's copy of its Pod":   {inWeb(t, "alice", "pods", "", webPod), false},
		"another scheduler":          {inWeb(t, "batch-scheduler", "pods/binding", "", binding), true},
		"a debug container":          {inWeb(t, "system:admin", "pods/ephemeralcontainers", webPod, webPod), false},
		"a user's change to its Pod": {inWeb(t, "alice", "pods", webPod, edited(webPod, "app: web", "app: b")), false},
		"a forged ReplicaSet's Pod":  {withSet(inWeb(t, byReplicaSets, "pods", "", webPod), edited(replicaSet, "image: a", "image: b")), false},
		"a Pod in another namespace": {inWeb(t, byReplicaSets, "pods", "", webPod).Set("/namespace", `"scratch"`), false},
	} {
		for _, endpoint := range []string{itself, another} {
			assert.Equal(t, c.passes, recovers(t, c.Case, deciderPods{down: true}, pipeline.ErrNoEndpoints, endpoint), name)
		}
		assert.False(t, recovers(t, c.Case, deciderPods{}, pipeline.ErrNoEndpoints, another), "%s, while its decider is up", name)
	}
}

func TestOnlyBeingDownCountsForRecovery(t *testing.T) {
	c, pods := inWeb(t, byReplicaSets, "pods", "", webPod), deciderPods{down: true}
	assert.True(t, recovers(t, c, pods, pipeline.ErrUnreachable, another))
	assert.True(t, recovers(t, c, pods, pipeline.ErrTimeout, itself))
	assert.False(t, recovers(t, c, pods, pipeline.ErrTimeout, another), "the Pod may have been made slow to judge")
	assert.False(t, recovers(t, c, pods, errors.New("it panicked"), another))
	assert.False(t, recovers(t, c, pods, pipeline.ErrUnreachable), "a decider outside the cluster waits for no Pod")
}

func TestANewDeciderWaitsForItsCertificateOnlySoLong(t *testing.T) {
	passes := func(answer pipelinetest.Answer, wait time.Duration) bool {
		d := decider(t, "a", answer, rules("CREATE", "pods"), another)
		d.AwaitsCertificateUntil = time.Now().Add(wait)
		return recorded(t, "pods.CREATE").Run(d).Refusal == nil
	}
	assert.True(t, passes(pipelinetest.Fail(pipeline.ErrUnreachable), time.Hour))
	assert.False(t, passes(pipelinetest.Fail(pipeline.ErrUnreachable), -time.Second))
	assert.False(t, passes(pipelinetest.Fail(pipeline.ErrTimeout), time.Hour))
	assert.False(t, passes(deny("no", 0), time.Hour))
}
