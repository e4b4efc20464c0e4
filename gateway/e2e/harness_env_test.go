package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

const (
	// patience bounds every wait. It is meant for a hang, not for a slow machine.
	patience = 90 * time.Second
	// ownerLabel marks a namespace with the name of the env that made it.
	ownerLabel = "e2e.postern.dev/owner"
)

// env is one test's corner of the shared cluster.
type env struct {
	t *testing.T
	// name is unique. It names the namespace, the gateway and its webhook
	// configurations, and suits any cluster-scoped object.
	name string
	// dir holds the test's files and logs.
	dir string
	// client acts as the administrator.
	client *kubernetes.Clientset

	// gateway is nil until the first enforce.
	gateway *testbed.Gateway
	// gatewayFlags are added to `postern serve`.
	gatewayFlags []string
	// unconfined lets the Deciders reach other tests' namespaces. They must then
	// name users of their own.
	unconfined bool
	probe      *recorder
}

func newEnv(t *testing.T) *env {
	t.Helper()
	e := &env{t: t, name: uniqueName(), client: kubernetes.NewForConfigOrDie(plane.Config)}
	e.dir = filepath.Join(runDir, strings.ReplaceAll(t.Name(), "/", "-")+"-"+e.name)
	require.NoError(t, os.Mkdir(e.dir, 0o700))
	e.createNamespace(e.name, nil)
	// There is no controller manager to do this, and a Pod needs it.
	e.createServiceAccount("default", nil)
	return e
}

func uniqueName() string { return "e2e-" + strings.ToLower(rand.Text()[:8]) }

// createNamespace makes a namespace that the env's Deciders apply to.
func (e *env) createNamespace(name string, labels map[string]string) {
	e.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	metav1.SetMetaDataLabel(&namespace.ObjectMeta, ownerLabel, e.name)
	_, err := e.client.CoreV1().Namespaces().Create(e.t.Context(), namespace, metav1.CreateOptions{})
	require.NoError(e.t, err)
}

// as returns a client for another user, who may do anything.
func (e *env) as(user string, groups ...string) *kubernetes.Clientset {
	return kubernetes.NewForConfigOrDie(impersonate(user, groups...))
}

func impersonate(user string, groups ...string) *rest.Config {
	config := rest.CopyConfig(plane.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: append([]string{"system:masters"}, groups...)}
	return config
}

// eventually polls until check's assertions hold.
func (e *env) eventually(check func(t *assert.CollectT)) {
	e.t.Helper()
	require.EventuallyWithT(e.t, check, patience, 25*time.Millisecond)
}

// receive waits for a value from a channel, or for its closing.
func receive[T any](t *testing.T, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(patience):
		require.FailNow(t, "nothing happened in "+patience.String())
	}
	return value
}

// skipBefore skips the test on an API server older than the release that
// brought a feature.
func (e *env) skipBefore(release, feature string) {
	e.t.Helper()
	info, err := e.client.Discovery().ServerVersion()
	require.NoError(e.t, err)
	if version.MustParseGeneric(info.GitVersion).LessThan(version.MustParseGeneric(release)) {
		e.t.Skipf("Kubernetes %s lacks %s", info.GitVersion, feature)
	}
}

// requireRefused checks that a webhook refused a request with this HTTP status,
// and that the message holds each text.
func requireRefused(t require.TestingT, err error, code int, texts ...string) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	var status *apierrors.StatusError
	require.ErrorAs(t, err, &status)
	require.ErrorContains(t, err, "denied the request")
	require.EqualValues(t, code, status.ErrStatus.Code, err.Error())
	for _, text := range texts {
		require.ErrorContains(t, err, text)
	}
}
