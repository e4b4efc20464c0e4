package e2e

import (
	"fmt"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

var (
	dryRun = []string{metav1.DryRunAll}
	// guarded is the label that the tests' Deciders select.
	guarded = map[string]string{"guarded": "true"}
)

func newPodSpec() corev1.PodSpec {
	return corev1.PodSpec{
		// With no kubelet to confirm its end, any other Pod would stay terminating.
		TerminationGracePeriodSeconds: new(int64(0)),
		Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1", Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
		}}},
	}
}

func newPod(name string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: newPodSpec()}
}

func newPodTemplate(name string) *corev1.PodTemplate {
	return &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Template:   corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}}, Spec: newPodSpec()},
	}
}

func (e *env) pods() corev1client.PodInterface { return e.client.CoreV1().Pods(e.name) }

// createPod stores a Pod and marks it as running.
func (e *env) createPod(pod *corev1.Pod) *corev1.Pod {
	e.t.Helper()
	pod, err := e.pods().Create(e.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(e.t, err)
	pod, err = e.patchPod(pod.Name, `{"status": {"phase": "Running"}}`, "status")
	require.NoError(e.t, err)
	return pod
}

// patchPod sends a strategic merge patch.
func (e *env) patchPod(name, patch string, subresource ...string) (*corev1.Pod, error) {
	return e.pods().Patch(e.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
}

// podIsAlive reports whether a Pod exists and is not terminating.
func (e *env) podIsAlive(name string) bool {
	e.t.Helper()
	list, err := e.pods().List(e.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	require.NoError(e.t, err)
	return len(list.Items) == 1 && list.Items[0].DeletionTimestamp == nil
}

func (e *env) evict(name string) error {
	return e.pods().EvictV1(e.t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// createDeployment stores a Deployment whose Pods have a limit of 128Mi.
func (e *env) createDeployment(name string, replicas int32) *appsv1.Deployment {
	e.t.Helper()
	template := newPodTemplate(name).Template
	deployment, err := e.client.AppsV1().Deployments(e.name).Create(e.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selecting(template.Labels), Template: template},
	}, metav1.CreateOptions{})
	require.NoError(e.t, err)
	return deployment
}

// createNode stores a Node with the env's name. It has no address, so the API
// server never dials it.
func (e *env) createNode(labels map[string]string) *corev1.Node {
	e.t.Helper()
	node, err := e.client.CoreV1().Nodes().Create(e.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: e.name, Labels: labels}}, metav1.CreateOptions{})
	require.NoError(e.t, err)
	return node
}

func (e *env) createServiceAccount(name string, labels map[string]string) *corev1.ServiceAccount {
	e.t.Helper()
	account, err := e.client.CoreV1().ServiceAccounts(e.name).Create(e.t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
	require.NoError(e.t, err)
	return account
}

func newConfigMap(labels map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: uniqueName(), Labels: labels}}
}

// tryConfigMap makes the plainest write there is: a new, empty ConfigMap.
func (e *env) tryConfigMap(labels map[string]string) (*corev1.ConfigMap, error) {
	return e.client.CoreV1().ConfigMaps(e.name).Create(e.t.Context(), newConfigMap(labels), metav1.CreateOptions{})
}

// nextVersion returns the next stored version of a watched object.
func (e *env) nextVersion(w watch.Interface) runtime.Object {
	e.t.Helper()
	event := receive(e.t, w.ResultChan())
	require.Equal(e.t, watch.Modified, event.Type, "%v", event.Object)
	return event.Object
}

// widget returns the manifest of a custom resource: see testdata/widgets.yaml.
func widget(version, name, spec string) string {
	return fmt.Sprintf(`{"apiVersion": "example.com/%s", "kind": "Widget", "metadata": {"name": %q}, "spec": %s}`, version, name, spec)
}
