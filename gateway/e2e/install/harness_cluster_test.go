package install_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/postern-dev/postern/gateway/internal/roster"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

const (
	// patience bounds every wait. It is meant for a hang, not for a slow machine.
	patience = 90 * time.Second
	// home is the gateway's namespace, shop has the workloads and db a team's decider.
	home, shop, db = "postern-system", "shop", "db"
)

// cluster is a control plane as one test, or one of its steps, sees it.
type cluster struct {
	t *testing.T
	*shared
}

// shared outlives a test's steps.
type shared struct {
	owner    *testing.T // its end is that of every process
	dir      string
	plane    *controlplane.ControlPlane
	admin    kubernetes.Interface
	dynamic  dynamic.Interface
	service  *testbed.Balancer
	replicas []*replica // those that run
	written  atomic.Int64
}

// newCluster starts a control plane with further flags for its API server.
func newCluster(t *testing.T, flags ...string) cluster {
	t.Helper()
	// Not t.TempDir: the logs outlive a failure, and a socket's path must be short.
	dir, err := os.MkdirTemp("", "postern-")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the logs are in", dir)
		} else {
			assert.NoError(t, os.RemoveAll(dir))
		}
	})
	plane, err := controlplane.Start(t.Context(), dir, flags...)
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	plane.Config.WarningHandler = rest.NoWarnings{}
	c := cluster{t, &shared{
		owner: t, dir: dir, plane: plane, service: newBalancer(t),
		admin: kubernetes.NewForConfigOrDie(plane.Config), dynamic: dynamic.NewForConfigOrDie(plane.Config),
	}}
	for _, namespace := range []string{home, shop, db} {
		c.ok(c.admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: named(namespace)}, metav1.CreateOptions{}))
		c.ok(c.admin.CoreV1().ServiceAccounts(namespace).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named("default")}, metav1.CreateOptions{}))
	}
	return c
}

// install runs helm install, and makes the chart's Service lead to the replicas.
func (c cluster) install(helmFlags ...string) {
	c.t.Helper()
	c.helm("install", helmFlags)
	c.leadToLoopback(home, "postern")
	// In a cluster, a gateway that starts ahead of its CRD or its roles is restarted.
	deciders := dynamic.NewForConfigOrDie(c.as(home, "postern")).Resource(roster.Resource())
	c.eventually(func(t *assert.CollectT) {
		_, err := deciders.List(c.ctx(), metav1.ListOptions{})
		assert.NoError(t, err)
	})
}

// upgrade returns to the values of install, and adds these. It restarts nothing.
func (c cluster) upgrade(helmFlags ...string) {
	c.t.Helper()
	c.helm("upgrade", helmFlags)
}

func (c cluster) helm(verb string, flags []string) {
	c.t.Helper()
	c.sh(fmt.Sprintf("helm %s postern deploy/charts/postern -n %s --set settings.service-port=%s,settings.cert-overlap=5s,shutdownDelaySeconds=3 %s",
		verb, home, c.service.Port(), strings.Join(flags, " ")))
}

// leadToLoopback has a Service's callers dial its port on this machine.
func (c cluster) leadToLoopback(namespace, service string) {
	c.t.Helper()
	c.patch(corev1.SchemeGroupVersion.WithResource("services"), namespace, service, `{"spec":{"type":"ExternalName","externalName":"127.0.0.1"}}`)
}

// step runs a subtest. The Deciders that it applies end with it.
func (c cluster) step(name string, run func(cluster)) {
	c.t.Run(name, func(t *testing.T) { run(cluster{t, c.shared}) })
}

func (c cluster) ctx() context.Context { return c.t.Context() }

// ok ends the test if a call has failed.
func (c cluster) ok(_ any, err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

// eventually polls until check's assertions hold.
func (c cluster) eventually(check func(t *assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, patience, 50*time.Millisecond)
}

// timed logs how long it takes from now until check's assertions hold.
func (c cluster) timed(what string, check func(t *assert.CollectT)) {
	c.t.Helper()
	start := time.Now()
	c.eventually(check)
	c.t.Logf("measured: %s after %s", what, time.Since(start).Round(time.Millisecond))
}

// sh runs a script that must succeed at the top of the checkout, as the
// administrator, and returns its standard output.
func (c cluster) sh(script string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx(), patience)
	defer cancel()
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "sh", "-ec", script)
	command.Dir, command.Stderr, command.WaitDelay = root, &stderr, time.Second
	command.Env = append(os.Environ(), "KUBECONFIG="+c.plane.Kubeconfig, "HOME="+c.dir, "KUBERC=off",
		"PATH="+filepath.Dir(postern)+":"+filepath.Dir(c.plane.Kubectl)+":"+os.Getenv("PATH"))
	out, err := command.Output()
	require.NoError(c.t, err, "%s\n%s%s", script, out, &stderr)
	return string(out)
}

// as returns the credentials of a ServiceAccount: a real token.
func (c cluster) as(namespace, account string) *rest.Config {
	c.t.Helper()
	config := rest.CopyConfig(c.plane.Config)
	config.BearerToken = c.token(namespace, account)
	return config
}

// writeFile saves text for as long as the test runs, and returns the path.
func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func newBalancer(t *testing.T) *testbed.Balancer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return testbed.NewBalancer(listener)
}
