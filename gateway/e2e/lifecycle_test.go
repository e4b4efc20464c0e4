package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestABadEditKeepsTheLastGoodDeciders(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	guard := e.Serve(harness.Deny("closed"))
	e.enforce(deciders{"first": {Endpoint: guard.Endpoint, Rules: configMapCreates}})
	good := e.manifests(deciders{"second": {Endpoint: guard.Endpoint, Rules: on("CREATE", "v1", "secrets")}})

	for cause, text := range map[string]string{
		"failurPolicy": good + "  failurPolicy: Ignore\n",
		"Secrets":      e.manifests(deciders{"second": {Endpoint: guard.Endpoint, Rules: on("CREATE", "v1", "Secrets")}}),
		"second":       good + "---\n" + good,
	} {
		earlier := len(e.gateway.Logged("deciders refused"))
		e.writeDeciders(text)
		e.Eventually(func(t *assert.CollectT) {
			refusals := e.gateway.Logged("deciders refused")
			require.Greater(t, len(refusals), earlier)
			assert.Contains(t, refusals[len(refusals)-1]["error"], "deciders.yaml")
			assert.Contains(t, refusals[len(refusals)-1]["error"], cause)
		})

		_, err := e.Write()
		harness.RequireRefused(t, err, http.StatusForbidden, "first")
		require.NoError(t, e.gateway.Ready(t.Context()))
	}

	e.enforce(deciders{"second": {Endpoint: guard.Endpoint, Rules: on("CREATE", "v1", "secrets")}})

	_, err := e.Write()
	require.NoError(t, err)
	assert.Contains(t, e.KubectlRefused("create", "secret", "generic", "empty"), "second")
}

func TestTheClusterCanRecoverWithTheGatewayDead(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	home := e.Namespace + "-home"
	e.CreateNamespace(home)
	e.Unconfined, e.gatewayFlags = true, []string{"--namespace=" + home}
	e.enforce(deciders{"everything": {Endpoint: e.Serve(harness.Allow).Endpoint, Rules: on("*", "*/*", "*/*"), Users: []string{e.Namespace}}})
	ctx, client, meta, options := t.Context(), e.as(e.Namespace), metav1.ObjectMeta{Name: e.Namespace}, metav1.CreateOptions{}

	e.gateway.Kill()

	_, err := client.CoreV1().ConfigMaps(e.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName())}, options)
	require.ErrorContains(t, err, "failed calling webhook", "an ordinary write must fail closed")

	for _, namespace := range []string{home, "kube-system", "kube-node-lease"} {
		_, err = client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName())}, options)
		assert.NoError(t, err, namespace)
	}
	node, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: meta}, options)
	require.NoError(t, err, "a Node")
	node.Labels = guarded
	_, err = client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	assert.NoError(t, err, "a Node's status")
	_, err = client.CoordinationV1().Leases(e.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: meta}, options)
	assert.NoError(t, err, "a Lease")
	_, err = client.CoreV1().Events(e.Namespace).Create(ctx, &corev1.Event{ObjectMeta: meta, InvolvedObject: corev1.ObjectReference{Namespace: e.Namespace}}, options)
	assert.NoError(t, err, "an Event")
	_, err = client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"}},
	}, options)
	assert.NoError(t, err, "an access review")
}

func TestShutdownFinishesReviewsAndLeavesTheGuardUp(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	slow := e.serveHeld()
	e.enforce(deciders{
		"slow": {Endpoint: slow.Endpoint, Rules: configMapCreates, Phase: v1alpha1.Mutate},
		// The stock deciders run inside the gateway, and must outlast its reviews.
		"then-stock": {Handler: "defaults", Params: params(`{"always": {"data": {"a": "b"}}}`), Rules: configMapCreates, Phase: v1alpha1.Mutate},
	})
	written, stopped := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := e.Write()
		written <- err
	}()
	harness.Receive(t, slow.called)

	go func() { stopped <- e.gateway.Stop() }()
	e.Eventually(func(c *assert.CollectT) { assert.Error(c, e.gateway.Ready(t.Context())) })
	slow.release()

	require.NoError(t, harness.Receive(t, written), "the review in flight")
	require.NoError(t, harness.Receive(t, stopped), "the exit status")
	_, err := e.Write()
	require.ErrorContains(t, err, "failed calling webhook")
}
