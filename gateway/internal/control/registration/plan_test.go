package registration

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
)

const (
	mutate  = "phase: Mutate"
	labeled = "objectSelector: {matchLabels: {a: b}}"
)

func onPods(t *testing.T, name string, spec ...string) *pipeline.Decider {
	return pipelinetest.Decider(t, name, pipelinetest.Allow(), append(spec, pipelinetest.Rules("CREATE", "pods"))...)
}

func bound(bindings []pipeline.Binding) string {
	var names []string
	for _, binding := range bindings {
		names = append(names, binding.Name)
	}
	return strings.Join(names, "+")
}

func planned(deciders ...*pipeline.Decider) (webhooks []string) {
	for _, w := range Plan(deciders) {
		webhooks = append(webhooks, bound(w.Bindings))
	}
	return webhooks
}

func TestWhoSharesAWebhook(t *testing.T) {
	assert.Equal(t, []string{"a+c", "b"}, planned(onPods(t, "a"), onPods(t, "b", labeled), onPods(t, "c", "timeout: 5s")))
	assert.Equal(t, []string{"a", "b+c"}, planned(onPods(t, "a"), onPods(t, "b", "failurePolicy: Ignore"), onPods(t, "c", "mode: Audit")))
	assert.Equal(t, []string{"a+b", "c", "d"}, planned(onPods(t, "a", mutate), onPods(t, "b", mutate), onPods(t, "c", mutate, labeled), onPods(t, "d", mutate)))

	eviction := pipelinetest.Rules("CREATE", "pods/eviction")
	assert.Equal(t, []string{"a+b"}, planned(pipelinetest.Decider(t, "a", nil, eviction, labeled), pipelinetest.Decider(t, "b", nil, eviction)),
		"one lookup serves both, whatever their selectors")
}

// Two releases answer the same paths during an upgrade.
func TestPathsNeverChange(t *testing.T) {
	var paths []string
	for _, w := range Plan([]*pipeline.Decider{
		onPods(t, "a", mutate), onPods(t, "b", mutate, "reinvocationPolicy: IfNeeded", "mode: Warn"), onPods(t, "c", mutate),
		pipelinetest.Decider(t, "d", nil, pipelinetest.Rules(`"*"`, `"*/*", nodes, events`), labeled, "namespaceSelector: {matchLabels: {c: d}}", "users: [u]", "groups: [g]"),
	}) {
		paths = append(paths, w.Path())
		assert.Equal(t, "/"+strings.ToLower(string(w.Phase))+"/"+w.id, w.Path())
	}
	assert.Equal(t, []string{
		"/mutate/a2ef9be01d1a", "/mutate/82c7384e58b4", "/mutate/9fd0a15a68f9",
		"/validate/e8ea32d486d9", "/validate/e29ccceb792c", "/validate/534e714e634b",
	}, paths)
}

func TestGatewayThatIsDownBlocksLittle(t *testing.T) {
	server := newAPIServer(t)
	reaches := func(c *pipelinetest.Case, spec ...string) bool {
		for _, w := range Plan([]*pipeline.Decider{pipelinetest.Decider(t, "a", nil, spec...)}) {
			if server.calls(t, accessor(w.Spec(Gateway{Excluded: []string{"kube-system"}}, nil)), c.Request()) != "" {
				return true
			}
		}
		return false
	}
	recorded := func(name string) *pipelinetest.Case { return pipelinetest.Recorded(t, name) }
	everything := pipelinetest.Rules(`"*"`, `"*/*"`)
	require.True(t, reaches(recorded("pods.CREATE"), everything))

	for _, name := range []string{"nodes.CREATE", "nodes.status.UPDATE.aws-node-label", "nodes.proxy.CONNECT", "subjectaccessreviews.CREATE", "certificatesigningrequests.approval.UPDATE"} {
		assert.False(t, reaches(recorded(name), everything), name)
	}
	for _, resource := range []string{`"coordination.k8s.io","resource":"leases"`, `"","resource":"events"`, `"postern.dev","resource":"deciders"`} {
		assert.False(t, reaches(recorded("widgets.CREATE").Set("/resource", `{"version":"v1","group":`+resource+`}`), everything), resource)
	}
	assert.False(t, reaches(recorded("pods.CREATE").Set("/namespace", `"kube-system"`), everything))
	assert.False(t, reaches(recorded("pods.CREATE"), everything, labeled))
	assert.False(t, reaches(recorded("pods.status.UPDATE"), everything, labeled))
	assert.False(t, reaches(recorded("pods.CREATE"), everything, condition(`object.kind == "Service"`)))
	assert.False(t, reaches(recorded("pods.exec.CONNECT"), pipelinetest.Rules("CONNECT", "pods/exec"), condition(`object.command == ["rm"]`)))
	assert.False(t, reaches(recorded("pods.exec.CONNECT"), everything, "users: [other]"))
	assert.False(t, reaches(recorded("pods.status.UPDATE"), pipelinetest.Rules("UPDATE", "pods, nodes/status")))
	assert.False(t, reaches(recorded("nodes.UPDATE.aws-node"),
		`rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}, {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [nodes]}]`))
}

func TestNewNamespaceCannotClaimToBeExcluded(t *testing.T) {
	server := newAPIServer(t)
	hook := accessor(Plan([]*pipeline.Decider{pipelinetest.Decider(t, "a", nil, pipelinetest.Rules("CREATE", `"*"`), mutate)})[0].Spec(Gateway{Excluded: []string{"kube-system"}}, nil))
	generated := pipelinetest.Recorded(t, "namespaces.CREATE").Set("/name", `""`).Set("/namespace", `""`).
		Set("/object/metadata", `{"generateName":"a-","labels":{"kubernetes.io/metadata.name":"kube-system"}}`)
	assert.NotEmpty(t, server.calls(t, hook, generated.Request()))
	assert.Empty(t, server.calls(t, hook, pipelinetest.Recorded(t, "pods.CREATE").Set("/namespace", `"kube-system"`).Request()))
}

func TestEditOpensNoGapAndLeavesNoDoubleBinding(t *testing.T) {
	planner := NewPlanner()
	planner.Set([]*pipeline.Decider{onPods(t, "a"), onPods(t, "b")})
	shared := planner.current.Load().narrow[0].Path()

	planner.Set([]*pipeline.Decider{onPods(t, "a"), onPods(t, "b", labeled)})
	assert.Equal(t, "a+b", bound(planner.Paths.Find(shared).Bindings), "the API server still knows only this path")
	assert.NotNil(t, planner.Paths.Find(shared).Bindings[1].Spec.ObjectSelector, "in its new version")

	planner.settle(1)
	assert.Equal(t, "a+b", bound(planner.Paths.Find(shared).Bindings))
	planner.settle(2)
	assert.Equal(t, "a", bound(planner.Paths.Find(shared).Bindings))
}

func TestDeletedDeciderStopsAtOnceAndItsPathIsStillAnswered(t *testing.T) {
	planner := NewPlanner()
	planner.Set([]*pipeline.Decider{onPods(t, "a")})
	path := planner.current.Load().narrow[0].Path()
	planner.Set(nil)
	planner.settle(2)
	require.NotNil(t, planner.Paths.Find(path))
	assert.Empty(t, planner.Paths.Find(path).Bindings)
}

func TestAwaitFindsAPathThatIsSetLater(t *testing.T) {
	planner, d := NewPlanner(), onPods(t, "a")
	path := Plan([]*pipeline.Decider{d})[0].Path()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Nil(t, planner.Paths.Await(ended, path))

	go planner.Set([]*pipeline.Decider{d})
	assert.Equal(t, "a", bound(planner.Paths.Await(t.Context(), path).Bindings))
}
