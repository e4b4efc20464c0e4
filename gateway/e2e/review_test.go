package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
	"github.com/postern-dev/postern/gateway/internal/tools/simulation"
)

func TestReviewAndTheAPIServerAgree(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.gatewayFlags = []string{harness.WithDebugService}
	e.runPod(harness.Pod("db", isGuarded))
	e.runPod(harness.Pod("web"))
	e.createDeployment("web", 1)
	e.createNode(map[string]string{"pool": "general"})
	e.createServiceAccount("robot", guarded)
	e.Kubectl("create", "--filename="+e.File(widget("v1", "w", `{"pool": {"size": 1}}`)))

	refuser, plugin := e.Serve(harness.Deny("not here")), harness.UniqueName()
	refusing := func(operations, resource string) v1alpha1.DeciderSpec {
		return v1alpha1.DeciderSpec{Endpoint: refuser.Endpoint, Rules: on(operations, "v1", resource), ObjectSelector: selecting(guarded)}
	}
	sizer := e.Serve(func(req *request) *response {
		if gjson.Get(req.GetObject(), "spec.pool.size").Int() > 3 {
			return harness.Deny("too big")(req)
		}
		return harness.Allow(req)
	})
	effects, warner, exempting := refusing("CREATE", "secrets"), refusing("CREATE", "limitranges"), refusing("CREATE", "configmaps")
	effects.SideEffects, warner.Mode = v1alpha1.Some, v1alpha1.Warn
	exempting.Exemptions = []v1alpha1.Exemption{{Names: []string{"old"}, Reason: "it was here first"}}
	deletes := refusing("DELETE", "pods")
	deletes.IncludeSubresources = []string{}
	e.enforce(deciders{
		"evictions": {Handler: "eviction-guard", Rules: on("CREATE", "v1", "pods/eviction"), ObjectSelector: selecting(guarded)},
		"budget":    e.memoryBudget(),
		"fields":    {Handler: "field-guard", Params: params(`{"allow": ["/metadata/labels/own"]}`), Rules: on("UPDATE", "v1", "nodes"), Users: []string{plugin}},
		"marker": {Handler: "defaults", Phase: v1alpha1.Mutate, Params: params(`{"always": {"metadata": {"labels": {"guarded": "true"}}}}`),
			Rules: on("CREATE,DELETE", "v1", "configmaps", "pods"), ObjectSelector: selecting(map[string]string{"mark": "me"})},
		"sizes":   {Endpoint: sizer.Endpoint, Rules: on("UPDATE", "example.com/v1", "widgets")},
		"deletes": deletes, "effects": effects, "warner": warner, "maps": exempting,
		"shells": refusing("CONNECT", "pods/exec"), "bindings": refusing("CREATE", "pods/binding"), "tokens": refusing("CREATE", "serviceaccounts/token"),
	})
	stored := e.File(e.Kubectl("get", "--output=json", "namespace/"+e.Namespace, "node/"+e.Namespace, "crd/widgets.example.com",
		"pod/db", "pod/web", "deployment/web", "widget/w", "serviceaccount/robot", "serviceaccount/default").Stdout)

	object := func(apiVersion, kind, name, labels, more string) string {
		return e.File(fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": %q, "labels": {%s}}%s}`, apiVersion, kind, name, labels, more))
	}
	post := func(pod, subresource, body string) string {
		return fmt.Sprintf("create --raw /api/v1/namespaces/%s/pods/%s/%s?dryRun=All -f %s", e.Namespace, pod, subresource, body)
	}
	relabelled := func(label string) string {
		return e.File(e.Kubectl("label", "node", e.Namespace, label, "--overwrite", "--dry-run=client", "--output=json").Stdout)
	}
	const dry, guardedInJSON = " --dry-run=server", `"guarded": "true"`
	const target = `, "target": {"kind": "Node", "name": "worker"}`
	asPlugin := dry + " --as-group=system:masters --as=" + plugin
	type attempt struct {
		kubectl, review string
		denied          bool
	}
	create := func(file string, denied bool) attempt {
		return attempt{"create -f " + file + dry, "-f " + file, denied}
	}
	for _, a := range []attempt{
		{post("db", "eviction", object("policy/v1", "Eviction", "db", "", "")), "pods/eviction db", true},
		{post("web", "eviction", object("policy/v1", "Eviction", "web", guardedInJSON, "")), "pods/eviction web", false},
		{"scale deployment/web --replicas=9" + dry, "deployments web --replicas=9", true},
		{"scale deployment/web --replicas=8" + dry, "deployments.apps/scale web --replicas=8", false},
		{"scale widget/w --replicas=4" + dry, "widgets w --replicas=4", true},
		{"scale widget/w --replicas=0" + dry, "widgets.v1.example.com w --replicas=0", false},
		{"delete pod db" + dry, "pods db --operation=DELETE", true},
		{"delete pod web" + dry, "pods web --operation=DELETE", false},
		{"label node " + e.Namespace + " pool=other --overwrite" + asPlugin, "--operation=UPDATE --user=" + plugin + " -f " + relabelled("pool=other"), true},
		{"label node " + e.Namespace + " own=yes" + asPlugin, "--operation=UPDATE --user=" + plugin + " -f " + relabelled("own=yes"), false},
		{"label node " + e.Namespace + " pool=other --overwrite" + dry, "--operation=UPDATE -f " + relabelled("pool=other"), false},
		{"exec db -- id", "pods db -- id", true},
		{post("db", "binding", object("v1", "Binding", "db", "", target)), "pods db --node=worker", true},
		{post("web", "binding", object("v1", "Binding", "web", "", target)), "pods web --node=worker", false},
		{"create token robot", "serviceaccounts/token robot", true},
		{"create token default", "serviceaccounts/token default", false},
		create(object("v1", "Secret", "skipped", guardedInJSON, ""), false),
		create(object("v1", "LimitRange", "warned", guardedInJSON, ""), false),
		create(object("v1", "ConfigMap", "new", guardedInJSON, ""), true),
		create(object("v1", "ConfigMap", "old", guardedInJSON, ""), false),
		create(object("v1", "ConfigMap", "mutated", `"mark": "me"`, ""), true),
	} {
		actual, err := e.TryKubectl(strings.Fields(a.kubectl)...)
		require.Equal(t, a.denied, err != nil, "kubectl %s: %v", a.kubectl, err)
		for _, where := range [][]string{{"--deciders=" + e.DecidersDir(), "--objects=" + stored}, {"--gateway=" + e.gateway.DebugAddr}} {
			status := map[bool]int{true: 1}[a.denied]
			report := e.Command(status, slices.Concat([]string{"review", "-ojson", "-n", e.Namespace}, where, strings.Fields(a.review))...).Stdout
			if a.denied {
				assert.Contains(t, actual.Stderr, "denied the request: "+field(report, "message")+"\n", a.review)
			}
			warnings := gjson.Get(report, "warnings").Array()
			assert.Len(t, warnings, strings.Count(actual.Stderr, "Warning: "), a.review)
			for _, warning := range warnings {
				assert.Contains(t, actual.Stderr, warning.Str)
			}
		}
	}

	pod := object("v1", "Pod", "marked", `"mark": "me"`, `, "spec": {"containers": [{"name": "app", "image": "example.com/app:1"}]}`)
	created := e.Kubectl("create", "--filename="+pod, "--dry-run=server", "--output=json").Stdout
	report := e.Command(0, "review", "-ojson", "-n", e.Namespace, "--deciders="+e.DecidersDir(), "--objects="+stored, "-f", pod).Stdout
	assert.JSONEq(t, field(created, "metadata.labels"), field(field(report, "patchedObject"), "metadata.labels"))
}

func TestReviewKnowsThePluralAndScopeOfEveryBuiltInKind(t *testing.T) {
	t.Parallel()
	served, err := simulation.Discover(newEnv(t).Client.Discovery())
	require.NoError(t, err)
	known, compared := simulation.BuiltIn(), 0
	for _, actual := range served {
		if i := slices.IndexFunc(known, func(k simulation.Type) bool { return k.GroupVersionKind == actual.GroupVersionKind }); i >= 0 {
			actual.Stored = false
			assert.Equal(t, actual, known[i])
			compared++
		}
	}
	assert.Greater(t, compared, 50)
}

func TestTheDebugServiceReadsNoSecretValue(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.gatewayFlags = []string{harness.WithDebugService}
	e.Kubectl("create", "secret", "generic", "s", "--from-literal=key=value")
	e.enforce(deciders{"trusted": {Endpoint: e.Serve(harness.Allow).Endpoint, Rules: on("DELETE", "v1", "secrets"), IncludeSecretValues: true}})

	report := e.Command(0, "review", "--gateway="+e.gateway.DebugAddr, "-n", e.Namespace, "secrets", "s", "--operation=DELETE", "--explain", "-ojson").Stdout

	assert.JSONEq(t, `{"key": ""}`, field(field(report, `decisions.#(decider=="trusted").request.oldObject`), "data"))
}
