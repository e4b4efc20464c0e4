package e2e

import (
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// deciders are Decider specs by name.
type deciders map[string]v1alpha1.DeciderSpec

// on makes a rule, as in on("CREATE,UPDATE", "apps/v1", "deployments").
func on(operations, apiVersion string, resources ...string) []admissionv1.RuleWithOperations {
	gv := schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion()
	rule := admissionv1.RuleWithOperations{Rule: admissionv1.Rule{
		APIGroups: []string{gv.Group}, APIVersions: []string{gv.Version}, Resources: resources,
	}}
	for operation := range strings.SplitSeq(operations, ",") {
		rule.Operations = append(rule.Operations, admissionv1.OperationType(operation))
	}
	return []admissionv1.RuleWithOperations{rule}
}

func selecting(labels map[string]string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: labels}
}

func params(json string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(json)} }

// example returns the spec in deploy/examples/NAME.yaml.
func (e *env) example(name string) v1alpha1.DeciderSpec {
	e.t.Helper()
	text, err := os.ReadFile(filepath.Join(root, "deploy", "examples", name+".yaml"))
	require.NoError(e.t, err)
	var decider v1alpha1.Decider
	require.NoError(e.t, yaml.UnmarshalStrict(text, &decider))
	return decider.Spec
}

// enforce makes these the gateway's Deciders, starting it if need be, and
// returns once the API server acts on them.
//
// Nothing says when an API server has taken up a webhook configuration. So the
// set gains a probe in each phase, for a new user: once that user's request
// reaches both, the configurations that hold them are in force.
func (e *env) enforce(set deciders) {
	e.t.Helper()
	if e.probe == nil {
		e.probe = e.serve(allow)
	}
	user := uniqueName()
	all := deciders{}
	maps.Copy(all, set)
	for name, phase := range map[string]v1alpha1.Phase{"probe-mutate": v1alpha1.Mutate, "probe-validate": v1alpha1.Validate} {
		all[name] = v1alpha1.DeciderSpec{
			Endpoint: e.probe.endpoint, Phase: phase, Rules: on("CREATE", "v1", "podtemplates"),
			Users: []string{user}, Priority: math.MaxInt32,
		}
	}
	e.writeDeciders(e.manifests(all))
	if e.gateway == nil {
		e.startGateway()
	}

	templates := e.as(user).CoreV1().PodTemplates(e.name)
	e.eventually(func(t *assert.CollectT) {
		e.probe.take()
		// The verdict does not matter: a Decider under test may well deny this.
		_, err := templates.Create(e.t.Context(), newPodTemplate("probe"), metav1.CreateOptions{DryRun: dryRun})
		require.Subset(t, callers(e.probe.take()), []string{"probe-mutate", "probe-validate"}, "the request's error: %v", err)
	})
}

// manifests spells a set as YAML, confined to the env's namespaces.
func (e *env) manifests(set deciders) string {
	e.t.Helper()
	var documents []string
	for name, spec := range set {
		if spec.Timeout == "" {
			spec.Timeout = "20s" // A loaded machine can outlast the default.
		}
		if !e.unconfined {
			spec.NamespaceSelector = e.confine(spec.NamespaceSelector)
		}
		text, err := yaml.Marshal(v1alpha1.Decider{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.Kind},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       spec,
		})
		require.NoError(e.t, err)
		documents = append(documents, string(text))
	}
	return strings.Join(documents, "---\n")
}

// confine narrows a namespace selector, which may be nil, to the env's namespaces.
func (e *env) confine(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector == nil {
		selector = &metav1.LabelSelector{}
	}
	return metav1.CloneSelectorAndAddLabel(selector, ownerLabel, e.name)
}

func (e *env) decidersDir() string { return filepath.Join(e.dir, "deciders") }

// writeDeciders replaces the gateway's one manifest file, and waits for nothing.
func (e *env) writeDeciders(text string) {
	e.t.Helper()
	require.NoError(e.t, os.MkdirAll(e.decidersDir(), 0o700))
	require.NoError(e.t, os.Rename(e.file(text), filepath.Join(e.decidersDir(), "deciders.yaml")))
}

func (e *env) startGateway() {
	e.t.Helper()
	addr, err := testbed.FreeAddr()
	require.NoError(e.t, err)
	gateway, err := testbed.StartGateway(e.t.Context(), testbed.Command{Path: postern, LogDir: e.dir, Args: append([]string{
		"--name=" + e.name, "--kubeconfig=" + plane.Kubeconfig, "--deciders=" + e.decidersDir(),
		"--listen=" + addr, "--url=https://" + addr,
	}, e.gatewayFlags...)})
	require.NoError(e.t, err)
	e.gateway = gateway
	e.t.Cleanup(func() {
		gateway.Kill()
		e.unregister(e.name)
		if e.t.Failed() {
			e.t.Log(gateway.Failure(errors.New("the test failed")))
		}
	})
}

// unregister deletes the webhook configurations of this name, in a cleanup.
func (e *env) unregister(name string) {
	ctx, api := context.Background(), e.client.AdmissionregistrationV1()
	for _, err := range []error{
		api.ValidatingWebhookConfigurations().Delete(ctx, name, metav1.DeleteOptions{}),
		api.MutatingWebhookConfigurations().Delete(ctx, name, metav1.DeleteOptions{}),
	} {
		if !apierrors.IsNotFound(err) {
			assert.NoError(e.t, err)
		}
	}
}
