package install_test

import (
	"crypto/ed25519"
	"crypto/x509/pkix"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func pauseAndResume(c cluster) {
	_, spec := c.serveLocally()
	c.Apply("guard", spec)
	c.Apply("stamp", spec, "phase: Mutate, handler: sign")
	c.Eventually(c.Enforced("guard"))
	paused := func(t *assert.CollectT) {
		written, err := c.Write(harness.ForbiddenBy("guard"))
		require.NoError(t, err)
		assert.NotContains(t, written.Labels, "stamp")
	}

	c.Sh("postern pause")
	c.Timed("paused", paused)
	// Neither an upgrade nor a new Decider ends the pause.
	c.upgrade("--set replicas=3")
	c.Apply("later", spec, "failurePolicy: Ignore")
	for _, name := range []string{"guard", "later"} {
		c.Eventually(c.Reports(name, "Registered", "Paused", "postern resume"))
	}
	assert.Contains(c, c.leader().Metrics(c), "\npostern_paused 1\n")
	assert.Empty(c, c.Validating(c, "postern").Webhooks)
	c.Sh("postern resume")
	c.Timed("resumed", c.Enforced("later"))
	c.Settled("guard")

	for _, commands := range [][2]string{
		{"postern pause", "postern resume"},
		{c.FromManual("operations.md", `"webhooks":null`), c.FromManual("operations.md", "postern.dev/paused-")},
	} {
		c.stop(c.replicas...)
		_, err := c.Write()
		require.ErrorContains(c, err, "failed calling webhook")
		c.Sh(commands[0])
		c.Eventually(paused)

		c.start()
		c.Eventually(c.Reports("guard", "Registered", "Paused"))
		assert.Empty(c, c.Validating(c, "postern").Webhooks)
		c.Sh(commands[1])
		c.Eventually(c.Enforced("guard"))
		c.Settled("guard")
	}
}

func deadGateway(c cluster) {
	_, spec := c.serveLocally()
	c.Apply("guard", spec, harness.OnEverything)
	c.Apply("defaults", "phase: Mutate, handler: defaults, params: {ifAbsent: {metadata: {labels: {seen: here}}}}", harness.OnEverything)
	c.Settled("guard", "defaults")
	c.Eventually(c.Enforced("guard"))
	c.stop(c.replicas...)
	blocked := func() {
		_, err := c.Client.CoreV1().Pods(shop).Create(c.Context(), pod("blocked", false), metav1.CreateOptions{})
		require.ErrorContains(c, err, "failed calling webhook")
	}

	blocked()
	joinNode(c, "worker")
	c.Apply("guard", spec, harness.OnEverything, "priority: 1") // Deciders can still be edited
	blocked()

	c.start()
	c.Eventually(c.Enforced("guard"))
}

// joinNode makes the writes of a kubelet's bootstrap, and those of its approvers.
func joinNode(c cluster, name string) {
	ctx, create, update := c.Context(), metav1.CreateOptions{}, metav1.UpdateOptions{}
	user := "system:node:" + name
	kubelet := c.As(user, "system:nodes")

	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(c, err)
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: user, Organization: []string{"system:nodes"}}, nil, nil)
	require.NoError(c, err)
	signing, err := kubelet.CertificatesV1().CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: harness.Meta(name),
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, create)
	require.NoError(c, err)
	signing.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	signing, err = c.Client.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, name, signing, update)
	require.NoError(c, err)
	signing.Status.Certificate = []byte(harness.NewAuthority(c, 30).CertPEM)
	c.OK(c.Client.CertificatesV1().CertificateSigningRequests().UpdateStatus(ctx, signing, update))

	node, err := kubelet.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: harness.Meta(name)}, create)
	require.NoError(c, err)
	node.Annotations = map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node, err = kubelet.CoreV1().Nodes().UpdateStatus(ctx, node, update)
	require.NoError(c, err)
	node.Spec.Taints, node.Spec.PodCIDR = nil, "192.0.2.0/24"
	c.OK(c.Client.CoreV1().Nodes().Update(ctx, node, update))

	c.OK(kubelet.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{ObjectMeta: harness.Meta(name)}, create))
	c.OK(kubelet.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{ObjectMeta: harness.Meta(name)}, create))
	c.OK(kubelet.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{ObjectMeta: harness.Meta(name), InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: name}}, create))
	c.OK(kubelet.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: "any"}}, create))
	c.OK(kubelet.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "any", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes"}},
	}, create))

	c.OK(c.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Create(ctx, &corev1.ServiceAccount{ObjectMeta: harness.Meta("default")}, create))
	c.OK(c.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, pod("kube-proxy", false), create))
}
