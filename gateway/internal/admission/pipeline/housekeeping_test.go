package pipeline_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHousekeepingGoesByWhoAsksAndWhatChanges(t *testing.T) {
	const (
		plain    = `{metadata: {name: web-1}}`
		owned    = `{metadata: {name: web-1, ownerReferences: [{name: web, controller: true}]}}`
		gc, jobs = controller + "generic-garbage-collector", controller + "job-controller"
		rollouts = controller + "deployment-controller"
	)
	with := func(metadata string) string { return `{metadata: {name: web-1, ` + metadata + `}}` }
	for _, c := range []struct {
		name, user, resource, old, object string
		housekeeping                      bool
	}{
		{"the API server's own object", "system:apiserver", "clusterroles.rbac.authorization.k8s.io", "", plain, true},
		{"a finalizer", jobs, "pods", with("finalizers: [a/b]"), plain, true},
		{"a finalizer, under one shared name", "system:kube-controller-manager", "pods", with("finalizers: [a/b]"), plain, true},
		{"a finalizer and a label", jobs, "pods", with("finalizers: [a/b]"), with("labels: {a: b}"), false},
		{"a kubelet and a finalizer", kubelet, "pods/status", with("finalizers: [a/b]"), plain, false},
		{"an owner", gc, "widgets.example.com", owned, plain, true},
		{"a revision", rollouts, "deployments.apps/status", plain, with("annotations: {deployment.kubernetes.io/revision: '2'}"), true},
		{"an annotation that is passed on", rollouts, "replicasets.apps", plain, with("annotations: {kubernetes.io/change-cause: a}"), false},
		{"fewer replicas", rollouts, "replicasets.apps", `{spec: {replicas: 2}}`, `{spec: {replicas: 0}}`, true},
		{"more replicas", rollouts, "replicasets.apps", `{spec: {replicas: 2}}`, `{spec: {replicas: 3}}`, false},
		{"a new Pod", controller + "replicaset-controller", "pods", "", owned, false},
		{"a new ReplicaSet", rollouts, "replicasets.apps", "", owned, false},
		{"a surplus Pod", controller + "replicaset-controller", "pods", owned, "", true},
		{"a Pod whose owner is gone", gc, "pods", owned, "", true},
		{"a Pod that was given an owner", gc, "pods", strings.Replace(owned, "web-1", "db-0", 1), "", false},
		{"a claim that was given an owner", gc, "persistentvolumeclaims", owned, "", false},
		{"a namespace's contents", controller + "namespace-controller", "persistentvolumeclaims", plain, "", true},
		{"binding a claim", controller + "persistent-volume-binder", "persistentvolumeclaims", `{spec: {}}`, `{spec: {volumeName: a}}`, true},
		{"the root CA", controller + "root-ca-cert-publisher", "configmaps", "", `{metadata: {name: kube-root-ca.crt}}`, true},
		{"a Service's endpoints", controller + "endpointslice-controller", "endpointslices.discovery.k8s.io", "", plain, true},
		{"a user's endpoints, mirrored", controller + "endpointslicemirroring-controller", "endpointslices.discovery.k8s.io", "", plain, false},
		{"a Pod's status", kubelet, "pods/status", plain, `{metadata: {name: web-1}, status: {phase: Running}}`, true},
		{"a label through a status", kubelet, "pods/status", plain, with("labels: {a: b}"), false},
		{"an ended Pod", kubelet, "pods", with("deletionTimestamp: '2030-01-01T00:00:00Z'"), "", true},
		{"a running Pod", kubelet, "pods", plain, "", false},
		{"a mirror Pod", kubelet, "pods", "", with("annotations: {kubernetes.io/config.mirror: a}"), false},
		{"preemption", "system:kube-scheduler", "pods", plain, "", false},
	} {
		reaches := func(user string, spec ...string) bool {
			return write(t, user, c.resource, c.old, c.object).Seen(append(spec, rules(`"*"`, `"*/*"`))...) != nil
		}
		assert.Equal(t, !c.housekeeping, reaches(c.user), c.name)
		assert.True(t, reaches(c.user, "includeHousekeeping: true"), c.name)
		for _, other := range []string{"alice", controller + "aws-load-balancer-controller", "system:serviceaccount:shop:job-controller", "system:node:not-in-the-group"} {
			assert.True(t, reaches(other), "%s, by %s", c.name, other)
		}
	}
	autoscaler := recorded(t, "deployments.scale.UPDATE.zero").Set("/userInfo/username", `"`+controller+`horizontal-pod-autoscaler"`)
	assert.NotNil(t, autoscaler.Seen(rules("UPDATE", "deployments")))
}

func TestOnlyARuleThatNamesItSeesAnAddOnsState(t *testing.T) {
	seen := func(user, resource, rules string) bool {
		return write(t, user, resource, "", `{metadata: {name: a}}`).Set("/namespace", `""`).Seen(rules) != nil
	}
	const cilium, identities = controller + "cilium", "ciliumidentities.cilium.io"
	assert.False(t, seen(cilium, identities, rules("CREATE", `"*"`)))
	assert.True(t, seen(cilium, identities, rules("CREATE", "ciliumidentities")))
	assert.True(t, seen(cilium, identities, `rules: [{apiGroups: [cilium.io], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]`))
	assert.True(t, seen(cilium, "clusterroles.rbac.authorization.k8s.io", rules("CREATE", `"*"`)))
	assert.True(t, seen("system:serviceaccount:shop:cilium", identities, rules("CREATE", `"*"`)))
}
