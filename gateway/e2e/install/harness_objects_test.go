package install_test

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/roster"
)

// Parts of a Decider's spec.
const (
	onConfigMaps = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]`
	onEvictions  = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]`
	onEverything = `rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]`
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// apply creates or edits a Decider, whose spec is these fields in YAML's flow style.
func (c cluster) apply(name string, fields ...string) {
	c.t.Helper()
	spec := map[string]any{"timeout": "20s"} // for a machine that is busy
	for _, field := range fields {
		require.NoError(c.t, yaml.Unmarshal([]byte("{"+field+"}"), &spec))
	}
	c.ok(c.dynamic.Resource(roster.Resource()).Apply(c.ctx(), name, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.APIVersion, "kind": v1alpha1.Kind, "metadata": map[string]any{"name": name}, "spec": spec,
	}}, metav1.ApplyOptions{FieldManager: "test"}))
	c.t.Cleanup(func() { c.remove(name) })
}

// remove deletes a Decider, if it exists.
func (c cluster) remove(name string) {
	c.t.Helper()
	if err := c.dynamic.Resource(roster.Resource()).Delete(context.Background(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		require.NoError(c.t, err)
	}
}

func (c cluster) patch(resource schema.GroupVersionResource, namespace, name, mergePatch string) {
	c.t.Helper()
	c.ok(c.dynamic.Resource(resource).Namespace(namespace).Patch(c.ctx(), name, types.MergePatchType, []byte(mergePatch), metav1.PatchOptions{}))
}

func (c cluster) token(namespace, account string) string {
	c.t.Helper()
	request, err := c.admin.CoreV1().ServiceAccounts(namespace).CreateToken(c.ctx(), account, new(authenticationv1.TokenRequest), metav1.CreateOptions{})
	require.NoError(c.t, err)
	return request.Status.Token
}

func (c cluster) secret(t require.TestingT, namespace, name string) *corev1.Secret {
	secret, err := c.admin.CoreV1().Secrets(namespace).Get(c.ctx(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

// validating returns the gateway's ValidatingWebhookConfiguration.
func (c cluster) validating(t require.TestingT) *admissionv1.ValidatingWebhookConfiguration {
	stored, err := c.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(c.ctx(), "postern", metav1.GetOptions{})
	require.NoError(t, err)
	return stored
}

// write creates a ConfigMap that the named Decider forbids, or that none does.
func (c cluster) write(namespace, forbiddenBy string) (*corev1.ConfigMap, error) {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "written-", Labels: map[string]string{forbiddenLabel: forbiddenBy}}}
	// A random suffix of five characters would repeat among thousands.
	object.GenerateName += fmt.Sprint(c.written.Add(1), "-")
	return c.admin.CoreV1().ConfigMaps(namespace).Create(c.ctx(), object, metav1.CreateOptions{})
}

// enforced is a check that a Decider with the handler "refuse" refuses what it
// should, and nothing else.
func (c cluster) enforced(name string) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		_, err := c.write(shop, name)
		assert.ErrorContains(t, err, refusal(name))
		_, err = c.write(shop, "")
		assert.NoError(t, err)
	}
}

// unenforced is a check that what a Decider forbids can be written.
func (c cluster) unenforced(namespace, name string) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		_, err := c.write(namespace, name)
		assert.NoError(t, err)
	}
}

// pod returns a Pod that the example eviction guard holds, or does not.
func pod(name string, held bool) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"interceptDBSetPodEvictions": fmt.Sprint(held)}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}},
	}
}

// evict tries once, where client-go would repeat a 429.
func evict(ctx context.Context, client kubernetes.Interface, name string, dryRun ...string) error {
	eviction := &policyv1.Eviction{ObjectMeta: named(name), DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
	eviction.APIVersion, eviction.Kind = "policy/v1", "Eviction"
	return client.CoreV1().RESTClient().Post().Namespace(shop).Resource("pods").Name(name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
}

// held is a check that a Pod's eviction is denied with a message, and did not just fail.
func (c cluster) held(name, message string) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		err := evict(c.ctx(), c.admin, name, metav1.DryRunAll)
		assert.True(t, apierrors.IsTooManyRequests(err), err)
		assert.ErrorContains(t, err, message)
	}
}
