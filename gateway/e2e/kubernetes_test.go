package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

func TestAGuardDoesNotDenyAMutatorsLabel(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	node := "node/" + e.createNode(map[string]string{"test": e.Namespace}).Name
	guard, mutator := e.example("field-guard"), e.Spec(harness.On("CREATE, UPDATE", "nodes"), "phase: Mutate, handler: defaults, params: {ifAbsent: {metadata: {labels: {example.com/fleet: blue}}}}")
	guard.ObjectSelector = selecting(map[string]string{"test": e.Namespace})
	mutator.ObjectSelector = guard.ObjectSelector
	e.enforce(deciders{"guard": guard, "fleet": mutator})
	label := func(label string) []string {
		return []string{"label", node, label, "--overwrite", "--as=" + guard.Users[0], "--as-group=system:masters"}
	}

	assert.Contains(t, e.KubectlRefused(label("example.com/fleet=red")...), "example.com~1fleet: may not be changed")
	e.KubectlRefused(label("example.com/fleet=blue")...)
	assert.NotContains(t, e.KubectlRefused(label("other=a")...), "fleet")
	e.Kubectl(label("vpc.amazonaws.com/eniConfig=a")...)
	assert.Contains(t, e.Kubectl("get", node, "--show-labels").Stdout, "example.com/fleet=blue")
	e.KubectlRefused(label("example.com/fleet=red")...)
}

func TestInvalidMetadataIsTheMutatorsFailure(t *testing.T) {
	t.Parallel()
	e, set := newEnv(t), deciders{}
	for name, metadata := range map[string]string{
		"label": `{"labels": {"a": "not valid"}}`, "annotation": `{"annotations": {"not valid": ""}}`,
		"finalizer": `{"finalizers": ["no-domain"]}`, "owner": `{"ownerReferences": [{"name": "a"}]}`,
	} {
		set[name] = e.Spec(harness.OnConfigMaps, "phase: Mutate, failurePolicy: Ignore", e.Serve(harness.MergePatch(`{"metadata": `+metadata+`}`)).At)
	}
	e.enforce(set)
	warnings := e.Kubectl("create", "configmap", "a").Stderr
	for name := range set {
		assert.Contains(t, warnings, name+": failed, and the request went on without it: its patch is unusable: the API server would refuse")
	}
}

func TestAnOrdinaryObjectIsNotRefusedForCost(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	matched := e.Serve(harness.Allow)
	const secrets = `object.data.text.matches('(AKIA|ASIA|AGPA|AIDA|AROA)[A-Z0-9]{16}|-----BEGIN (RSA|EC|OPENSSH|DSA|PGP) PRIVATE KEY-----|gh[pousr]_[A-Za-z0-9]{36}')`
	e.enforce(deciders{
		"condition":  e.Spec(harness.OnConfigMaps, matched.At, `matchConditions: [{name: secrets, expression: "`+secrets+`"}]`),
		"validation": e.Spec(harness.OnConfigMaps, `handler: cel, params: {validations: [{expression: "!`+secrets+`", message: found}]}`),
	})
	create := func(end string) error {
		_, err := e.Client.CoreV1().ConfigMaps(e.Namespace).Create(e.Context(),
			&corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName()), Data: map[string]string{"text": strings.Repeat("plain text ", 40_000) + end}}, metav1.CreateOptions{})
		return err
	}
	require.NoError(t, create(""))
	assert.Empty(t, matched.Take())
	harness.RequireRefused(t, create("-----BEGIN EC PRIVATE KEY-----"), http.StatusForbidden, "validation: found")
	matched.TakeOne(t)
}

func TestADeciderOnSomeCallersToleratesNothingByDefault(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.Kubectl("create", "configmap", "locked")
	const rule = `handler: cel, params: {validations: [{expression: "object.metadata.name != 'locked'"}]`
	updates := harness.On("UPDATE", "configmaps")
	e.enforce(deciders{
		"users":     e.Spec(updates, rule+"}", "users: [alice]"),
		"condition": e.Spec(updates, rule+"}", `matchConditions: [{name: bob, expression: "request.userInfo.username == 'bob'"}]`),
		"explicit":  e.Spec(updates, rule+", existingViolations: Allow}", "users: [carol]"),
	})
	label := func(user string) []string {
		return []string{"label", "configmap/locked", user + "=here", "--as=" + user, "--as-group=system:masters"}
	}
	e.KubectlRefused(label("alice")...)
	e.KubectlRefused(label("bob")...)
	assert.Contains(t, e.Kubectl(label("carol")...).Stderr, "explicit: existing violation")
}
