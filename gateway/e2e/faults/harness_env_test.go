package faults_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/roster"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
)

const (
	// patience bounds every wait. It is meant for a hang, not for a slow machine.
	patience = 2 * time.Minute
	// home holds the gateways' Secrets and Leases.
	home = "default"
)

// env is one test's corner of a cluster.
type env struct {
	*testing.T
	// name is unique. It names the namespace, and the gateway's own objects.
	name, dir string
	plane     *controlplane.ControlPlane
	admin     kubernetes.Interface
	dynamic   dynamic.Interface
}

func newEnv(t *testing.T) *env { return newEnvOn(t, shared) }

func newEnvOn(t *testing.T, plane *controlplane.ControlPlane) *env {
	t.Helper()
	config := rest.CopyConfig(plane.Config)
	config.WarningHandler = rest.NoWarnings{}
	e := &env{T: t, name: uniqueName(), plane: plane, admin: kubernetes.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config)}
	e.dir = filepath.Join(runDir, strings.ReplaceAll(t.Name(), "/", "-")+"-"+e.name)
	require.NoError(t, os.MkdirAll(e.path("deciders"), 0o700))
	e.ok(e.admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta(e.name)}, metav1.CreateOptions{}))
	e.ok(e.admin.CoreV1().ServiceAccounts(e.name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: meta("default")}, metav1.CreateOptions{}))
	return e
}

func uniqueName() string { return "f-" + strings.ToLower(rand.Text()[:10]) }

func (e *env) path(name string) string { return filepath.Join(e.dir, name) }

// step runs a subtest in the same namespace.
func (e *env) step(name string, run func(*env)) {
	e.Run(name, func(t *testing.T) {
		inner := *e
		inner.T = t
		run(&inner)
	})
}

// ok ends the test if a call has failed.
func (e *env) ok(_ any, err error) {
	e.Helper()
	require.NoError(e, err)
}

// eventually polls until check's assertions hold.
func (e *env) eventually(check func(t *assert.CollectT)) {
	e.Helper()
	require.EventuallyWithT(e, check, patience, 50*time.Millisecond)
}

// on returns a Decider's rules, as in on("CREATE, UPDATE", "pods").
func on(operations, resources string) string {
	return fmt.Sprintf(`rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [%s], resources: [%s]}]`, operations, resources)
}

func at(address string) string { return fmt.Sprintf("endpoint: {address: %q}", address) }

// onlyFor selects the objects whose label "for" has this value.
func onlyFor(value string) string {
	return fmt.Sprintf("objectSelector: {matchLabels: {for: %q}}", value)
}

// manifest returns a Decider for the env's namespace. Its spec is these fields, in
// YAML's flow style; of two values for one the later wins.
func (e *env) manifest(name string, fields ...string) map[string]any {
	e.Helper()
	spec := map[string]any{
		"timeout":           "20s", // for a machine that is busy
		"namespaceSelector": metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.name}},
	}
	for _, field := range fields {
		require.NoError(e, yaml.Unmarshal([]byte("{"+field+"}"), &spec))
	}
	return map[string]any{"apiVersion": v1alpha1.APIVersion, "kind": v1alpha1.Kind, "metadata": map[string]any{"name": name}, "spec": spec}
}

// declare saves a Decider where the env's gateways read theirs.
func (e *env) declare(name string, fields ...string) {
	e.Helper()
	text, err := json.Marshal(e.manifest(name, fields...))
	require.NoError(e, err)
	e.replaceFile("deciders/"+name+".yaml", text)
}

func (e *env) replaceFile(name string, content []byte) {
	e.Helper()
	require.NoError(e, os.WriteFile(e.path("draft"), content, 0o600))
	require.NoError(e, os.Rename(e.path("draft"), e.path(name)))
}

// fromCluster has a gateway follow the Deciders of apply instead of those of declare.
const fromCluster = "--deciders="

func (e *env) installCRD() {
	e.Helper()
	crd := filepath.Join(root, "deploy", "charts", "postern", "files", "postern.dev_deciders.yaml")
	out, err := exec.Command(e.plane.Kubectl, "--kubeconfig="+e.plane.Kubeconfig, "--cache-dir="+e.path("kubectl"), "apply", "--server-side", "-f", crd).CombinedOutput()
	require.NoError(e, err, "%s", out)
	e.eventually(func(t *assert.CollectT) {
		_, err := e.deciders().List(e.Context(), metav1.ListOptions{})
		assert.NoError(t, err)
	})
}

func (e *env) deciders() dynamic.ResourceInterface { return e.dynamic.Resource(roster.Resource()) }

func (e *env) apply(name string, fields ...string) {
	e.Helper()
	e.ok(e.deciders().Apply(e.Context(), name, &unstructured.Unstructured{Object: e.manifest(name, fields...)}, metav1.ApplyOptions{FieldManager: "test"}))
}

// command returns the arguments of `postern serve`, to run with the chart's GOMEMLIMIT.
func (e *env) command(flags ...string) testbed.Command {
	return testbed.Command{Path: postern, LogDir: e.dir, Env: []string{"GOMEMLIMIT=" + chart.GoMemLimit}, Args: append([]string{
		"--name=" + e.name, "--namespace=" + home, "--kubeconfig=" + e.plane.Kubeconfig, "--deciders=" + e.path("deciders"),
	}, flags...)}
}

// alone returns the flags of a gateway that the API server calls directly.
func (e *env) alone(flags ...string) []string {
	address := e.freeAddr()
	return append([]string{"--listen=" + address, "--url=https://" + address}, flags...)
}

// unregistered is the flag of a gateway that only the test calls.
const unregistered = "--register=false"

// start runs a gateway until the test ends, and waits until it is ready.
func (e *env) start(flags ...string) gateway {
	e.Helper()
	return e.startCommand(e.command(flags...))
}

func (e *env) startCommand(command testbed.Command) gateway {
	e.Helper()
	g, err := testbed.StartGateway(e.Context(), command)
	require.NoError(e, err)
	e.Cleanup(g.Kill)
	return gateway{g}
}

// startStock runs the stock deciders as the chart does, and waits until they listen.
func (e *env) startStock(address string, flags ...string) *testbed.Process {
	e.Helper()
	return e.startListener(address, testbed.Command{
		Path: postern, Args: append([]string{"stock", "--listen=" + address}, flags...), Env: []string{"GOMEMLIMIT=" + chart.Stock.GoMemLimit},
	})
}

func (e *env) startListener(address string, command testbed.Command) *testbed.Process {
	e.Helper()
	command.LogDir = e.dir
	process, err := testbed.Start(command)
	require.NoError(e, err)
	e.Cleanup(process.Kill)
	require.NoError(e, process.WaitUntil(e.Context(), testbed.Listening(address)))
	return process
}

func (e *env) freeAddr() string {
	e.Helper()
	address, err := testbed.FreeAddr()
	require.NoError(e, err)
	return address
}

// meta names an object. Its labels are given as "key=value".
func meta(name string, labels ...string) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Name: name}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		metav1.SetMetaDataLabel(&object, key, value)
	}
	return object
}

// write creates a new ConfigMap.
func (e *env) write(labels ...string) (*corev1.ConfigMap, error) {
	return e.admin.CoreV1().ConfigMaps(e.name).Create(e.Context(), &corev1.ConfigMap{ObjectMeta: meta(uniqueName(), labels...)}, metav1.CreateOptions{})
}

// refuses is a check that the creation of a ConfigMap fails with a text.
func (e *env) refuses(text string, labels ...string) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		_, err := e.write(labels...)
		assert.ErrorContains(t, err, text)
	}
}

func newPod(name string, labels ...string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: meta(name, labels...), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}}}
}

// evict tries once, where client-go would repeat a 429.
func (e *env) evict(ctx context.Context, pod string, dryRun ...string) error {
	return e.podRequest(pod, "eviction").Body(&policyv1.Eviction{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"}, ObjectMeta: meta(pod), DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	}).Do(ctx).Error()
}

func (e *env) podRequest(pod, subresource string) *rest.Request {
	return e.admin.CoreV1().RESTClient().Post().Namespace(e.name).Resource("pods").Name(pod).SubResource(subresource).MaxRetries(0)
}
