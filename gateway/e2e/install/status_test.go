package install_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/roster"
	"github.com/postern-dev/postern/gateway/internal/testbed"
	"github.com/postern-dev/postern/gateway/internal/watch"
)

func TestStatus(t *testing.T) {
	t.Parallel()
	auditFlags, auditLog := audited(t)
	c := newCluster(t, auditFlags...)
	c.install()
	c.start()
	c.start()

	c.step("each fault is named and hurts no other Decider", func(c cluster) {
		faults(c)
		c.step("and steady state makes no writes", func(c cluster) { steadyState(c, auditLog) })
	})
	c.step("drift is repaired", drift)
	c.step("a mended decider becomes ready", mended)
	c.step("a custom parent is granted through the aggregated role", customParent)
	c.step("a bad edit keeps the guard on", badEdit)
}

// reports is a check that a condition of a Decider's present spec has a reason, and
// that its message holds each text.
func (c cluster) reports(name, kind, reason string, texts ...string) func(*assert.CollectT) {
	return func(t *assert.CollectT) {
		object, err := c.dynamic.Resource(roster.Resource()).Get(c.ctx(), name, metav1.GetOptions{})
		require.NoError(t, err)
		stored, err := watch.As[v1alpha1.Decider](object)
		require.NoError(t, err)
		condition := meta.FindStatusCondition(stored.Status.Conditions, kind)
		require.NotNil(t, condition, name)
		assert.Equal(t, stored.Generation, condition.ObservedGeneration, name)
		assert.Equal(t, reason, condition.Reason, "%s: %s", name, condition.Message)
		assert.Equal(t, reason == kind, condition.Status == metav1.ConditionTrue, name)
		assert.Equal(t, reason == kind, meta.IsStatusConditionTrue(stored.Status.Conditions, "Ready"), name)
		for _, text := range texts {
			assert.Contains(t, condition.Message, text, name)
		}
	}
}

// settled waits until Deciders are ready.
func (c cluster) settled(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.eventually(c.reports(name, "Ready", "Ready"))
	}
}

func faults(c cluster) {
	_, local := c.serveLocally()
	nobody, err := testbed.FreeAddr()
	require.NoError(c.t, err)
	c.installTeam("")
	rule := func(group, version, operations, resources string) string {
		return fmt.Sprintf("rules: [{apiGroups: [%s], apiVersions: [%s], operations: [%s], resources: [%s]}]", group, version, operations, resources)
	}
	// An extension that is down, as many clusters have one, must not hide the faults.
	c.sh("kubectl create -f " + writeFile(c.t, `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.down.example.com}
spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: shop, name: absent}}
`))

	cases := []struct{ name, spec, kind, reason, message string }{
		{"stock-params", `handler: eviction-guard, params: {mesage: typo}`, "ParamsAccepted", "Refused", "mesage"},
		{"stock-handler", `handler: eviction-gard`, "ParamsAccepted", "Refused", "eviction-guard"},
		{"own-params", local + `, params: {limit: 1}`, "ParamsAccepted", "Refused", "limit"},
		{"own-handler", local + `, handler: refuze`, "ParamsAccepted", "Refused", "refuse, stamp"},
		{"unreachable", `endpoint: {address: "` + nobody + `"}`, "Reachable", "Unreachable", "connection refused"},
		{"no-endpoints", `endpoint: {service: {namespace: db, name: guard}}`, "Reachable", "NoEndpoints", "guard.db.svc:9443"},
		{"not-granted", `endpoint: {service: {namespace: db, name: other}}`, "Reachable", "NoCertificate", "get and update on secrets named other-postern-tls"},
		{"misspelt", local + ", " + rule("apps", "v1", "CREATE", "deploymnets"), "Registered", "NoSuchResource", `"deploymnets"`},
		{"half-misspelt", local + ", " + rule("apps", "v1", "CREATE", "statefulsets, deploymnets"), "Registered", "NoSuchResource", `"deploymnets"`},
		{"wrong-group", local + ", " + rule(`""`, "v1", "CREATE", "deployments"), "Registered", "NoSuchResource", "spec.rules[0]"},
		{"wrong-operation", local + ", " + rule(`""`, "v1", "DELETE", "pods/eviction"), "Registered", "NoSuchResource", "operations"},
		// The API server would refuse a whole webhook configuration for any of these.
		{"bad-selector", local + `, objectSelector: {matchLabels: {"not a key": x}}`, "Registered", "Invalid", "spec.objectSelector"},
		{"bad-condition", local + `, matchConditions: [{name: broken, expression: "object.("}]`, "Registered", "Invalid", "spec.matchConditions[0]"},
		{"bad-wildcard", local + ", " + rule(`"*", apps`, "v1", "CREATE", "deployments"), "Registered", "Invalid", "spec.rules[0]"},
		{"no-version", local + ", " + rule("apps", `""`, "CREATE", "deployments"), "Registered", "Invalid", "spec.rules[0]"},
	}
	for _, bad := range cases {
		c.apply(bad.name, onEvictions, bad.spec, "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: db}}")
	}
	c.apply("unknowable", local, rule("down.example.com", "v1", "CREATE", "things"))
	c.apply("good", local)
	// Values that a round trip through status.inForce could respell.
	c.apply("odd-params", `phase: Mutate, handler: defaults, includeSubresources: [], params: {ifAbsent: {spec: {a: 1.0, b: 0.1, c: 1e30, d: {}, e: [null], f: "<é>"}}}`,
		rule("apps", "v1", "CREATE", "daemonsets"))
	c.apply("evictions", "handler: eviction-guard", onEvictions)

	for _, bad := range cases {
		c.eventually(c.reports(bad.name, bad.kind, bad.reason, bad.message))
	}
	c.settled("good", "unknowable", "odd-params", "evictions")
	c.eventually(c.enforced("good"))
	assert.Contains(c.t, c.metrics(c.leader()), `postern_deciders{state="refused"} 6`)

	table := c.sh("kubectl get deciders -o wide")
	assert.Regexp(c.t, `(?m)^good +Validate +refuse .*(True +){5}`, table)
	assert.Regexp(c.t, `(?m)^no-endpoints +Validate .*False +True +False +Unknown +True +guard.db.svc:9443 has no ready endpoint`, table)
	assert.Contains(c.t, c.sh("kubectl explain deciders.status.inForce"), "last valid spec")
}

func mended(c cluster) {
	address, err := testbed.FreeAddr()
	require.NoError(c.t, err)
	c.apply("late", `handler: refuse, endpoint: {address: "`+address+`"}`, onConfigMaps)
	c.eventually(c.reports("late", "Reachable", "Unreachable", "connection refused"))

	// Another cause is news, though the reason stays.
	demanding := c.serve(address, decider.WithTLSDir(c.t.TempDir()))
	c.eventually(func(t *assert.CollectT) {
		c.reports("late", "Reachable", "Unreachable")(t)
		object, err := c.dynamic.Resource(roster.Resource()).Get(c.ctx(), "late", metav1.GetOptions{})
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprint(object.Object["status"]), "connection refused")
	})
	demanding.stop()

	c.serve(address)
	c.settled("late")
	c.eventually(c.enforced("late"))
}

func customParent(c cluster) {
	c.sh("kubectl create -f gateway/e2e/testdata/widgets.yaml && kubectl wait --for condition=Established crd/widgets.example.com")
	c.sh("kubectl create -f " + writeFile(c.t, `
apiVersion: example.com/v1
kind: Widget
metadata: {namespace: shop, name: one, labels: {`+forbiddenLabel+`: widgets}}
spec: {pool: {size: 1}}
`))
	_, local := c.serveLocally()
	c.apply("widgets", local, "rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [UPDATE], resources: [widgets]}]")
	scaling := func(message string) func(*assert.CollectT) {
		return func(t *assert.CollectT) {
			_, err := c.dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace(shop).
				Patch(c.ctx(), "one", types.MergePatchType, []byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "scale")
			assert.ErrorContains(t, err, message)
		}
	}
	c.eventually(c.reports("widgets", "ParentsReadable", "Forbidden", "widgets.example.com", "postern.dev/aggregate-to-parents"))
	c.eventually(scaling("cannot get resource"))

	c.sh("kubectl create clusterrole widgets --verb get --resource widgets.example.com && kubectl label clusterrole widgets postern.dev/aggregate-to-parents=true")
	c.aggregate("postern-parents")
	c.settled("widgets")
	c.eventually(scaling(refusal("widgets")))
}

// aggregate stands in for the controller that fills an aggregated ClusterRole.
func (c cluster) aggregate(name string) {
	roles := c.admin.RbacV1().ClusterRoles()
	role, err := roles.Get(c.ctx(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	role.Rules = []rbacv1.PolicyRule{}
	for _, selector := range role.AggregationRule.ClusterRoleSelectors {
		parts, err := roles.List(c.ctx(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector)})
		require.NoError(c.t, err)
		for _, part := range parts.Items {
			role.Rules = slices.Concat(role.Rules, part.Rules)
		}
	}
	c.ok(roles.Update(c.ctx(), role, metav1.UpdateOptions{}))
}

func badEdit(c cluster) {
	c.ok(c.admin.CoreV1().Pods(shop).Create(c.ctx(), pod("db-0", true), metav1.CreateOptions{}))
	edit := func(params string) { c.apply("guard", "handler: eviction-guard", onEvictions, "params: "+params) }
	stillHeld := func(typo string) {
		c.eventually(c.reports("guard", "Registered", "Invalid", "still applies", typo))
		assert.ErrorContains(c.t, evict(c.ctx(), c.admin, "db-0"), "second thoughts")
	}
	for _, message := range []string{"first thoughts", "second thoughts"} {
		edit("{message: " + message + "}")
		c.settled("guard")
		c.eventually(c.held("db-0", message))
	}
	edit("{mesage: typo}")
	stillHeld("mesage")

	c.stop(c.replicas...)
	edit("{messsage: typo}")
	c.start()
	stillHeld("messsage")

	edit("{message: mended}")
	c.settled("guard")
	c.eventually(c.held("db-0", "mended"))
}
