package install_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// evictable is part of the eviction guard's own message.
const evictable = "postern.dev/evictable"

func TestLifecycle(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--authorization-mode=Node")
	c.install()
	c.start()
	c.start()

	c.step("a Decider is enforced from apply to delete", applyAndDelete)
	c.step("the gateway reads only the Secrets that it was granted", secretRights)
	c.step("changed settings roll out", settingsRollOut)
	c.step("pause and resume", pauseAndResume)
	c.step("the cluster can recover with the gateway dead", deadGateway)
	c.step("uninstalling leaves a working cluster", uninstall)
}

func applyAndDelete(c cluster) {
	c.ok(c.admin.CoreV1().Pods(shop).Create(c.ctx(), pod("db-0", true), metav1.CreateOptions{}))
	free := func(t *assert.CollectT) { assert.NoError(t, evict(c.ctx(), c.admin, "db-0", metav1.DryRunAll)) }
	c.eventually(free)
	for range 3 {
		c.sh("kubectl apply -f deploy/examples/eviction-guard.yaml")
		c.timed("enforced", c.held("db-0", evictable))
		c.remove("protect-databases")
		c.timed("no longer enforced", free)
		c.eventually(func(t *assert.CollectT) { assert.Empty(t, c.validating(t).Webhooks) })
	}
}

func secretRights(c cluster) {
	c.installTeam("")
	for _, namespace := range []string{home, db, shop, metav1.NamespaceSystem} {
		c.ok(c.admin.CoreV1().Secrets(namespace).Create(c.ctx(), &corev1.Secret{ObjectMeta: named("password")}, metav1.CreateOptions{}))
	}
	// The granted names, in a namespace where they are not granted.
	for _, name := range []string{"postern-certs", "guard-postern-tls"} {
		c.ok(c.admin.CoreV1().Secrets(shop).Create(c.ctx(), &corev1.Secret{ObjectMeta: named(name)}, metav1.CreateOptions{}))
	}
	all, err := c.admin.CoreV1().Secrets("").List(c.ctx(), metav1.ListOptions{})
	require.NoError(c.t, err)

	secrets := kubernetes.NewForConfigOrDie(c.as(home, "postern")).CoreV1().Secrets
	c.eventually(func(t *assert.CollectT) {
		var readable []string
		for _, secret := range all.Items {
			_, getErr := secrets(secret.Namespace).Get(c.ctx(), secret.Name, metav1.GetOptions{})
			_, listErr := secrets(secret.Namespace).List(c.ctx(), metav1.SingleObject(named(secret.Name)))
			if !apierrors.IsForbidden(getErr) || !apierrors.IsForbidden(listErr) {
				readable = append(readable, secret.Namespace+"/"+secret.Name)
			}
		}
		assert.ElementsMatch(t, []string{home + "/postern-certs", db + "/guard-postern-tls"}, readable)
	})
	for _, namespace := range []string{metav1.NamespaceAll, home, db} {
		_, err := secrets(namespace).List(c.ctx(), metav1.ListOptions{})
		assert.True(c.t, apierrors.IsForbidden(err), "list in %q: %v", namespace, err)
		_, err = secrets(namespace).Watch(c.ctx(), metav1.ListOptions{})
		assert.True(c.t, apierrors.IsForbidden(err), "watch in %q: %v", namespace, err)
	}
}

func settingsRollOut(c cluster) {
	_, spec := c.serveLocally()
	c.apply("guard", spec)
	c.settled("guard")
	c.eventually(c.enforced("guard"))
	old, registered, certificates := c.replicas, c.validating(c.t), c.secret(c.t, home, "postern-certs")

	c.upgrade("--set 'excludeNamespaces={kube-system,kube-node-lease," + db + "}'")
	c.start() // it becomes ready beside a leader with the old settings
	assert.Equal(c.t, registered, c.validating(c.t))
	assert.Equal(c.t, certificates, c.secret(c.t, home, "postern-certs"))

	c.stop(old...)
	c.eventually(func(t *assert.CollectT) {
		webhooks := c.validating(t).Webhooks
		require.Len(t, webhooks, 1)
		require.Len(t, webhooks[0].NamespaceSelector.MatchExpressions, 1, "the old exclusion must go")
		assert.Contains(t, webhooks[0].NamespaceSelector.MatchExpressions[0].Values, db)
	})
	c.eventually(c.unenforced(db, "guard"))
	c.eventually(c.enforced("guard"))
}

func uninstall(c cluster) {
	if len(c.replicas) == 0 {
		c.start()
	}
	_, spec := c.serveLocally()
	c.apply("guard", spec, onEverything)
	c.eventually(c.enforced("guard"))

	// The gateway outlives the command, as terminating Pods do, and must bring nothing back.
	c.sh("helm uninstall postern -n " + home)
	c.eventually(c.unenforced(shop, "guard"))
	c.stop(c.replicas...)
	assert.Empty(c.t, c.sh("kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o name"))
	c.ok(c.write(shop, "guard"))
	c.ok(c.admin.CoreV1().Pods(shop).Create(c.ctx(), pod("afterwards", false), metav1.CreateOptions{}))
	require.NoError(c.t, evict(c.ctx(), c.admin, "afterwards"))
}
