package faults_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

// follower is a gateway that learns its Deciders through a proxy.
type follower struct {
	*env
	gateway gateway
	proxy   *proxy
	// version is what the Decider "echo" and the namespace were last changed to.
	version string
}

func TestATroubledAPIServer(t *testing.T) {
	t.Parallel()
	plane, err := controlplane.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	e := newEnvOn(t, plane)
	e.installCRD()
	e.ok(e.admin.CoreV1().Pods(e.name).Create(t.Context(), newPod("held", "held=true"), metav1.CreateOptions{}))
	e.ok(e.admin.CoreV1().Pods(e.name).Create(t.Context(), newPod("free"), metav1.CreateOptions{}))
	e.apply("hold", on("CREATE", "pods/eviction"), "handler: eviction-guard, timeout: 2s, objectSelector: {matchLabels: {held: 'true'}}")

	for name, trouble := range map[string]func(*follower){"slow": slow, "throttling": throttling, "restarting": restarting, "expiring watches": expiring} {
		// A new gateway each time: client-go's pauses between retries would add up.
		e.step(name, func(e *env) {
			f := &follower{env: e, proxy: e.newProxy()}
			f.change()
			f.gateway = e.start(e.alone(fromCluster, f.proxy.kubeconfig)...)
			f.awaitFollowing()

			trouble(f)

			f.proxy.heal()
			f.awaitFollowing() // what changed in the meantime
			f.change()
			f.awaitFollowing()
			assert.NoError(e, f.gateway.Ready(e.Context()))
		})
	}
}

// change edits a Decider so that it needs a new registration, and labels the namespace.
func (f *follower) change() {
	f.version = uniqueName()
	f.apply("echo", on("CREATE", "configmaps"), onlyFor(f.version), echoesNamespace)
	f.labelNamespace(f.version)
}

// echoesNamespace denies with a label of the namespace, as the gateway has cached it.
const echoesNamespace = `handler: cel, params: {validations: [{expression: "false", messageExpression: "'in ' + namespaceObject.metadata.labels.version"}]}`

func (e *env) labelNamespace(version string) {
	e.ok(e.admin.CoreV1().Namespaces().Patch(e.Context(), e.name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"version":%q}}}`, version), metav1.PatchOptions{}))
}

func (f *follower) awaitFollowing() {
	f.Helper()
	f.eventually(f.refuses("echo: in "+f.version, "for="+f.version))
	f.eventually(f.looksUp)
}

func (f *follower) looksUp(t *assert.CollectT) {
	assert.ErrorContains(t, f.evict(f.Context(), "held", metav1.DryRunAll), "postern.dev/evictable")
	assert.NoError(t, f.evict(f.Context(), "free", metav1.DryRunAll))
}

// assertLookupsFail also fills the gateway's share of lookups. Not even the Pod that the
// selector would spare may go, and a drain has to be told to try again.
func (f *follower) assertLookupsFail() {
	var drain sync.WaitGroup
	for i := range sized(80, 200) {
		drain.Go(func() {
			err := f.evict(f.Context(), []string{"held", "free"}[i%2])
			assert.True(f, apierrors.IsTooManyRequests(err), err)
			assert.ErrorContains(f, err, "hold failed: reading the parent")
		})
	}
	drain.Wait()
}

func slow(f *follower) {
	delay := func(by time.Duration) {
		f.proxy.inject(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			select {
			case <-time.After(by):
				apiServer.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		})
	}
	delay(300 * time.Millisecond)
	f.eventually(f.looksUp)
	delay(6 * time.Second)
	f.proxy.CloseClientConnections()
	f.change()
	f.assertLookupsFail()
}

func throttling(f *follower) {
	f.proxy.inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	})
	f.proxy.CloseClientConnections()
	f.change()
	f.assertLookupsFail()
}

func restarting(f *follower) {
	// The API server dies with a lookup in flight.
	kill := sync.OnceFunc(f.plane.APIServer.Kill)
	f.proxy.inject(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if path.Base(r.URL.Path) == "free" {
			kill()
		}
		apiServer.ServeHTTP(w, r)
	})
	assert.Regexp(f, "^denied 429: hold failed: reading the parent", outcome(f.gateway.ask(f.Context(), "/validate", f.eviction("free"))))

	// What needs no lookup is still decided, and the replica stays in service.
	assert.Equal(f, "denied 403: echo: in "+f.version, outcome(f.gateway.ask(f.Context(), "/validate", f.creation(configMap("{}", "for="+f.version)))))
	assert.NoError(f, f.gateway.Ready(f.Context()))
	require.NoError(f, f.plane.StartAPIServer(f.Context()))
	f.eventually(func(t *assert.CollectT) {
		_, err := f.deciders().List(f.Context(), metav1.ListOptions{})
		assert.NoError(t, err)
	})
	f.change()
}

// expiring loses events for good, so that only a new list can tell of them.
func expiring(f *follower) {
	f.apply("doomed", on("CREATE", "configmaps"), onlyFor("doomed"), echoesNamespace)
	f.eventually(f.refuses("doomed: ", "for=doomed"))
	changed := make(chan struct{})
	var listed sync.Map
	f.proxy.inject(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		<-changed
		if !isWatch(r) {
			listed.Store(r.URL.Path, true)
		}
		if _, fresh := listed.Load(r.URL.Path); fresh {
			apiServer.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
	})
	func() {
		defer close(changed)
		f.proxy.CloseClientConnections()
		f.change()
		require.NoError(f, f.deciders().Delete(f.Context(), "doomed", metav1.DeleteOptions{}))
	}()

	f.awaitFollowing()
	assert.Equal(f, allowed, outcome(f.gateway.ask(f.Context(), "/validate", f.creation(configMap("{}", "for=doomed")))))
}

func TestARotatedTokenIsPickedUp(t *testing.T) {
	t.Parallel()
	if !soaking() {
		t.Skip("client-go reads the file once a minute: see make soak")
	}
	e := newEnv(t)
	e.ok(e.admin.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta(e.name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.name, Name: "default"}},
	}, metav1.CreateOptions{}))
	rotate := func() string {
		issued, err := e.admin.CoreV1().ServiceAccounts(e.name).CreateToken(t.Context(), "default", new(authenticationv1.TokenRequest), metav1.CreateOptions{})
		require.NoError(t, err)
		e.replaceFile("token", []byte(issued.Status.Token))
		return issued.Status.Token
	}
	p := e.newProxy()
	old := rotate()
	e.labelNamespace("before")
	e.declare("echo", on("CREATE", "configmaps, pods/eviction"), echoesNamespace)
	e.ok(e.admin.CoreV1().Pods(e.name).Create(t.Context(), newPod("db"), metav1.CreateOptions{}))
	e.start(e.alone(p.kubeconfig, "--cert-secret="+e.name)...)
	e.eventually(e.refuses("in before"))

	require.NotEqual(t, old, rotate())
	var refused atomic.Int64
	p.inject(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if strings.HasSuffix(r.Header.Get("Authorization"), old) {
			refused.Add(1)
			r.Header.Set("Authorization", "Bearer expired")
		}
		apiServer.ServeHTTP(w, r)
	})
	start := time.Now()
	e.eventually(func(t *assert.CollectT) { assert.ErrorContains(t, e.evict(e.Context(), "db"), "in before") })
	t.Logf("measured: lookups used the new token after %s, and %d requests with the old one", time.Since(start).Round(time.Second), refused.Load())

	p.CloseClientConnections()
	e.labelNamespace("after")
	e.eventually(e.refuses("in after"))
	e.declare("echo", on("CREATE", "secrets"), echoesNamespace)
	e.eventually(func(t *assert.CollectT) {
		_, err := e.submit("secrets", &corev1.Secret{ObjectMeta: meta(uniqueName())})
		assert.ErrorContains(t, err, "in after")
	})
}

func TestADeciderIsToldThatTheNamespaceIsTerminating(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	kept, err := e.write()
	require.NoError(t, err)
	e.declare("keep", on("DELETE", "configmaps"), `handler: cel, params: {validations: [{expression: "namespaceObject.status.phase == 'Terminating'", message: kept}]}`)
	e.start(e.alone()...)
	remove := func(dryRun ...string) error {
		return e.admin.CoreV1().ConfigMaps(e.name).Delete(t.Context(), kept.Name, metav1.DeleteOptions{DryRun: dryRun})
	}
	e.eventually(func(t *assert.CollectT) { assert.ErrorContains(t, remove(metav1.DryRunAll), "keep: kept") })

	require.NoError(t, e.admin.CoreV1().Namespaces().Delete(t.Context(), e.name, metav1.DeleteOptions{}))

	e.eventually(func(t *assert.CollectT) { assert.NoError(t, remove()) })
}
