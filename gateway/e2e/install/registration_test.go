package install_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// audited returns the flags for an audit log of the gateway's requests, and its path.
func audited(t *testing.T) (flags []string, log string) {
	log = filepath.Join(t.TempDir(), "audit.log")
	return []string{"--audit-log-path=" + log, "--audit-policy-file=" + writeFile(t, `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, users: ["system:serviceaccount:postern-system:postern"]}]
`)}, log
}

// requests returns those in an audit log, as "VERB PATH".
func requests(t *testing.T, auditLog string) []string {
	var all []string
	for line := range strings.Lines(readFile(t, auditLog)) {
		var event struct{ Verb, RequestURI string }
		if strings.HasSuffix(line, "\n") { // the last may be half written
			require.NoError(t, json.Unmarshal([]byte(line), &event))
			path, _, _ := strings.Cut(event.RequestURI, "?")
			all = append(all, event.Verb+" "+path)
		}
	}
	return all
}

// steadyState runs among Deciders in every state, whose status is checked often.
func steadyState(c cluster, auditLog string) {
	// As AKS does, to every webhook.
	added := metav1.LabelSelectorRequirement{Key: "kubernetes.azure.com/managedby", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"aks"}}
	c.tamper(func(stored *admissionv1.ValidatingWebhookConfiguration) {
		for _, webhook := range stored.Webhooks {
			webhook.NamespaceSelector.MatchExpressions = append(webhook.NamespaceSelector.MatchExpressions, added)
		}
	})
	before, start := c.validating(c.t), len(requests(c.t, auditLog))

	// Each check of the Deciders asks once whether Pods can be read, so this is two whole checks.
	var since []string
	c.eventually(func(t *assert.CollectT) {
		since = requests(c.t, auditLog)[start:]
		assert.GreaterOrEqual(t, strings.Count(strings.Join(since, "\n"), "get /api/v1/namespaces/postern-access-check/pods/"), 3)
	})
	writes := slices.DeleteFunc(since, func(request string) bool {
		verb, _, _ := strings.Cut(request, " ")
		return slices.Contains([]string{"get", "list", "watch"}, verb)
	})
	assert.Equal(c.t, []string{"update /apis/coordination.k8s.io/v1/namespaces/postern-system/leases/postern"}, slices.Compact(writes))
	assert.Equal(c.t, before, c.validating(c.t))

	// The terms also outlast a write that the gateway has a reason for.
	c.apply("evictions", "handler: eviction-guard", onEvictions, "timeout: 7s")
	c.settled("evictions")
	after := c.validating(c.t)
	assert.NotEqual(c.t, before.Webhooks, after.Webhooks)
	for _, webhook := range after.Webhooks {
		assert.Contains(c.t, webhook.NamespaceSelector.MatchExpressions, added)
	}
}

func (c cluster) tamper(edit func(*admissionv1.ValidatingWebhookConfiguration)) {
	c.t.Helper()
	stored := c.validating(c.t)
	edit(stored)
	c.ok(c.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Update(c.ctx(), stored, metav1.UpdateOptions{}))
}

func drift(c cluster) {
	c.eventually(func(t *assert.CollectT) { assert.Empty(t, c.validating(t).Webhooks) })
	_, spec := c.serveLocally()
	c.apply("guard", spec)
	c.settled("guard")
	wanted := c.validating(c.t).Webhooks
	repaired := func(t *assert.CollectT) { assert.Equal(t, wanted, c.validating(t).Webhooks) }

	c.tamper(func(stored *admissionv1.ValidatingWebhookConfiguration) { stored.Webhooks = nil })
	c.timed("refilled", repaired)
	c.tamper(func(stored *admissionv1.ValidatingWebhookConfiguration) {
		webhook := &stored.Webhooks[0]
		webhook.FailurePolicy, webhook.ClientConfig.CABundle, webhook.Rules = new(admissionv1.Ignore), nil, nil
		webhook.ObjectSelector.MatchLabels = map[string]string{"matches": "nothing"}
	})
	c.timed("repaired", repaired)

	// The gateway may create nothing, so this one takes a person.
	require.NoError(c.t, c.admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(c.ctx(), "postern", metav1.DeleteOptions{}))
	c.eventually(c.reports("guard", "Registered", "WriteFailed", "helm upgrade"))
	c.upgrade()
	c.eventually(repaired)
	c.settled("guard")
	c.eventually(c.enforced("guard"))
}
