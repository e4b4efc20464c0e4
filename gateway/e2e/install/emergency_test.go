package install_test

import (
	"crypto/ed25519"
	"crypto/x509/pkix"
	"path/filepath"
	"regexp"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// fromManual returns the script in a page of the manual that holds a text.
func (c cluster) fromManual(page, text string) string {
	c.t.Helper()
	script := regexp.MustCompile("```sh\n([^`]*" + regexp.QuoteMeta(text) + "[^`]*)```").FindStringSubmatch(readFile(c.t, filepath.Join(root, "docs", page)))
	require.NotNil(c.t, script, "%s has no script with %q", page, text)
	return script[1]
}

func pauseAndResume(c cluster) {
	_, spec := c.serveLocally()
	c.apply("guard", spec)
	c.apply("stamp", spec, "phase: Mutate, handler: stamp")
	c.eventually(c.enforced("guard"))
	paused := func(t *assert.CollectT) {
		written, err := c.write(shop, "guard")
		require.NoError(t, err)
		assert.NotContains(t, written.Labels, "stamp")
	}

	c.sh("postern pause")
	c.timed("paused", paused)
	// Neither an upgrade nor a new Decider ends the pause.
	c.upgrade("--set replicas=3")
	c.apply("later", spec, "failurePolicy: Ignore")
	for _, name := range []string{"guard", "later"} {
		c.eventually(c.reports(name, "Registered", "Paused", "postern resume"))
	}
	assert.Contains(c.t, c.metrics(c.leader()), "\npostern_paused 1\n")
	assert.Empty(c.t, c.validating(c.t).Webhooks)
	c.sh("postern resume")
	c.timed("resumed", c.enforced("later"))
	c.settled("guard")

	for _, commands := range [][2]string{
		{"postern pause", "postern resume"},
		{c.fromManual("operations.md", `"webhooks":null`), c.fromManual("operations.md", "postern.dev/paused-")},
	} {
		c.stop(c.replicas...)
		_, err := c.write(shop, "")
		require.ErrorContains(c.t, err, "failed calling webhook")
		c.sh(commands[0])
		c.eventually(paused)

		c.start()
		c.eventually(c.reports("guard", "Registered", "Paused"))
		assert.Empty(c.t, c.validating(c.t).Webhooks)
		c.sh(commands[1])
		c.eventually(c.enforced("guard"))
		c.settled("guard")
	}
}

func deadGateway(c cluster) {
	_, spec := c.serveLocally()
	c.apply("guard", spec, onEverything)
	c.apply("defaults", "phase: Mutate, handler: defaults, params: {ifAbsent: {metadata: {labels: {seen: here}}}}", onEverything)
	c.settled("guard", "defaults")
	c.eventually(c.enforced("guard"))
	c.stop(c.replicas...)
	blocked := func() {
		_, err := c.admin.CoreV1().Pods(shop).Create(c.ctx(), pod("blocked", false), metav1.CreateOptions{})
		require.ErrorContains(c.t, err, "failed calling webhook")
	}

	blocked()
	joinNode(c, "worker")
	startGatewayPod(c, "worker")
	c.apply("guard", spec, onEverything, "priority: 1") // Deciders can still be edited
	blocked()

	c.start()
	c.eventually(c.enforced("guard"))
}

// joinNode makes the writes of a kubelet's bootstrap, and those of its approvers.
func joinNode(c cluster, name string) {
	ctx, create, update := c.ctx(), metav1.CreateOptions{}, metav1.UpdateOptions{}
	config := rest.CopyConfig(c.plane.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{"system:nodes"}}
	kubelet := kubernetes.NewForConfigOrDie(config)

	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(c.t, err)
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: config.Impersonate.UserName, Organization: config.Impersonate.Groups}, nil, nil)
	require.NoError(c.t, err)
	signing, err := kubelet.CertificatesV1().CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: named(name),
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, create)
	require.NoError(c.t, err)
	signing.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	signing, err = c.admin.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, name, signing, update)
	require.NoError(c.t, err)
	signing.Status.Certificate = []byte(newAuthority(c.t, nextMonth()).certPEM)
	c.ok(c.admin.CertificatesV1().CertificateSigningRequests().UpdateStatus(ctx, signing, update))

	node, err := kubelet.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: named(name)}, create)
	require.NoError(c.t, err)
	node.Annotations = map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node, err = kubelet.CoreV1().Nodes().UpdateStatus(ctx, node, update)
	require.NoError(c.t, err)
	node.Spec.Taints, node.Spec.PodCIDR = nil, "192.0.2.0/24"
	c.ok(c.admin.CoreV1().Nodes().Update(ctx, node, update))

	c.ok(kubelet.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{ObjectMeta: named(name)}, create))
	c.ok(kubelet.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{ObjectMeta: named(name)}, create))
	c.ok(kubelet.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{ObjectMeta: named(name), InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: name}}, create))
	c.ok(kubelet.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: "any"}}, create))
	c.ok(kubelet.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "any", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes"}},
	}, create))

	c.ok(c.admin.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, create))
	c.ok(c.admin.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, pod("kube-proxy", false), create))
}

// startGatewayPod makes the writes that take a Pod from the Deployment to the Service.
func startGatewayPod(c cluster, node string) {
	ctx, create, pods := c.ctx(), metav1.CreateOptions{}, c.admin.CoreV1().Pods(home)
	deployment, err := c.admin.AppsV1().Deployments(home).Get(ctx, "postern", metav1.GetOptions{})
	require.NoError(c.t, err)
	own := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	own.Name = "postern-0"
	c.ok(pods.Create(ctx, own, create))
	require.NoError(c.t, pods.Bind(ctx, &corev1.Binding{ObjectMeta: named(own.Name), Target: corev1.ObjectReference{Name: node}}, create))
	c.token(home, own.Spec.ServiceAccountName)

	own, err = pods.Get(ctx, own.Name, metav1.GetOptions{})
	require.NoError(c.t, err)
	own.Status.Phase = corev1.PodRunning
	c.ok(pods.UpdateStatus(ctx, own, metav1.UpdateOptions{}))
	c.ok(c.admin.DiscoveryV1().EndpointSlices(home).Create(ctx, &discoveryv1.EndpointSlice{ObjectMeta: named("postern"), AddressType: discoveryv1.AddressTypeIPv4}, create))
}
