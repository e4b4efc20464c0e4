package register

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/admit/admittest"
)

const (
	mutate  = "phase: Mutate"
	labeled = "objectSelector: {matchLabels: {a: b}}"
)

func onPods(t *testing.T, name string, spec ...string) *admit.Decider {
	return admittest.Decider(t, name, admittest.Allow(), append(spec, admittest.Rules("CREATE", "pods"))...)
}

func seated(seats []admit.Seat) string {
	var names []string
	for _, seat := range seats {
		names = append(names, seat.Name)
	}
	return strings.Join(names, "+")
}

func seatings(deciders ...*admit.Decider) (entries []string) {
	for _, entry := range Plan(deciders) {
		entries = append(entries, seated(entry.Seats))
	}
	return entries
}

func TestWhoSharesAnEntry(t *testing.T) {
	assert.Equal(t, []string{"a+c", "b"}, seatings(onPods(t, "a"), onPods(t, "b", labeled), onPods(t, "c", "timeout: 5s")))
	assert.Equal(t, []string{"a", "b+c"}, seatings(onPods(t, "a"), onPods(t, "b", "failurePolicy: Ignore"), onPods(t, "c", "mode: Audit")))
	assert.Equal(t, []string{"a+b", "c", "d"}, seatings(onPods(t, "a", mutate), onPods(t, "b", mutate), onPods(t, "c", mutate, labeled), onPods(t, "d", mutate)))

	eviction := admittest.Rules("CREATE", "pods/eviction")
	assert.Equal(t, []string{"a+b"}, seatings(admittest.Decider(t, "a", nil, eviction, labeled), admittest.Decider(t, "b", nil, eviction)),
		"one lookup serves both, whatever their selectors")
}

// Two releases answer the same paths during an upgrade.
func TestPathsNeverChange(t *testing.T) {
	var paths []string
	for _, entry := range Plan([]*admit.Decider{
		onPods(t, "a", mutate), onPods(t, "b", mutate, "reinvocationPolicy: IfNeeded", "mode: Warn"), onPods(t, "c", mutate),
		admittest.Decider(t, "d", nil, admittest.Rules(`"*"`, `"*/*", nodes, events`), labeled, "namespaceSelector: {matchLabels: {c: d}}", "users: [u]", "groups: [g]"),
	}) {
		paths = append(paths, entry.Path())
		assert.True(t, MayBeRegistered(entry.Path()))
	}
	assert.Equal(t, []string{
		"/mutate/a2ef9be01d1a", "/mutate/82c7384e58b4", "/mutate/9fd0a15a68f9",
		"/validate/e8ea32d486d9", "/validate/e29ccceb792c", "/validate/534e714e634b",
	}, paths)
}

func TestGatewayThatIsDownBlocksLittle(t *testing.T) {
	server := newAPIServer(t)
	reaches := func(c *admittest.Case, spec ...string) bool {
		for _, entry := range Plan([]*admit.Decider{admittest.Decider(t, "a", nil, spec...)}) {
			if server.calls(t, accessor(entry.Webhook(Gateway{Excluded: []string{"kube-system"}}, nil)), c.Request()) != "" {
				return true
			}
		}
		return false
	}
	recorded := func(name string) *admittest.Case { return admittest.Recorded(t, name) }
	everything := admittest.Rules(`"*"`, `"*/*"`)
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
	assert.False(t, reaches(recorded("pods.exec.CONNECT"), admittest.Rules("CONNECT", "pods/exec"), condition(`object.command == ["rm"]`)))
	assert.False(t, reaches(recorded("pods.exec.CONNECT"), everything, "users: [other]"))
	assert.False(t, reaches(recorded("pods.status.UPDATE"), admittest.Rules("UPDATE", "pods, nodes/status")))
	assert.False(t, reaches(recorded("nodes.UPDATE.aws-node"),
		`rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}, {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [nodes]}]`))
}

func TestNewNamespaceCannotClaimToBeExcluded(t *testing.T) {
	server := newAPIServer(t)
	hook := accessor(Plan([]*admit.Decider{admittest.Decider(t, "a", nil, admittest.Rules("CREATE", `"*"`), mutate)})[0].Webhook(Gateway{Excluded: []string{"kube-system"}}, nil))
	generated := admittest.Recorded(t, "namespaces.CREATE").Set("/name", `""`).Set("/namespace", `""`).
		Set("/object/metadata", `{"generateName":"a-","labels":{"kubernetes.io/metadata.name":"kube-system"}}`)
	assert.NotEmpty(t, server.calls(t, hook, generated.Request()))
	assert.Empty(t, server.calls(t, hook, admittest.Recorded(t, "pods.CREATE").Set("/namespace", `"kube-system"`).Request()))
}

func TestEditOpensNoGapAndLeavesNoDoubleSeat(t *testing.T) {
	paths := NewPaths()
	paths.Set([]*admit.Decider{onPods(t, "a"), onPods(t, "b")})
	shared := paths.current.Load().entries[0].Path()

	paths.Set([]*admit.Decider{onPods(t, "a"), onPods(t, "b", labeled)})
	assert.Equal(t, "a+b", seated(paths.Find(shared).Seats), "the API server still knows only this path")
	assert.NotNil(t, paths.Find(shared).Seats[1].Spec.ObjectSelector, "in its new version")

	paths.settle(1)
	assert.Equal(t, "a+b", seated(paths.Find(shared).Seats))
	paths.settle(2)
	assert.Equal(t, "a", seated(paths.Find(shared).Seats))
}

func TestDeletedDeciderStopsAtOnceAndItsPathIsStillAnswered(t *testing.T) {
	paths := NewPaths()
	paths.Set([]*admit.Decider{onPods(t, "a")})
	path := paths.current.Load().entries[0].Path()
	paths.Set(nil)
	paths.settle(2)
	require.NotNil(t, paths.Find(path))
	assert.Empty(t, paths.Find(path).Seats)
}

func TestAwaitFindsAPathThatIsSetLater(t *testing.T) {
	paths, d := NewPaths(), onPods(t, "a")
	path := Plan([]*admit.Decider{d})[0].Path()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Nil(t, paths.Await(ended, path))

	go paths.Set([]*admit.Decider{d})
	assert.Equal(t, "a", seated(paths.Await(t.Context(), path).Seats))
}
