package pipeline_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/gateway/internal/testbed/pipelinetest"
)

const (
	template   = `{metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: a}]}}`
	deployment = `{kind: Deployment, metadata: {name: web, uid: d, labels: {tier: old}}, spec: {replicas: 0, template: ` + template + `}}`
	replicaSet = `{kind: ReplicaSet, metadata: {name: web-1, uid: r, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: d, controller: true}]},
  spec: {replicas: 0, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web, pod-template-hash: "1"}}, spec: {containers: [{name: app, image: a}]}}}}`
	webPod = `{kind: Pod, metadata: {name: web-1-x, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: r, controller: true}]},
  spec: {containers: [{name: app, image: a}]}}`
	byReplicaSets, byDeployments = controller + "replicaset-controller", controller + "deployment-controller"
)

func edited(text, old, replacement string) string { return strings.ReplaceAll(text, old, replacement) }

// inWeb is a write beside the Deployment web and its ReplicaSet.
func inWeb(t *testing.T, user, resource, old, object string) *pipelinetest.Case {
	c := write(t, user, resource, old, object)
	c.Cluster.Others = map[string]string{"deployments/web": deployment, "replicasets/web-1": replicaSet, "pods/web-1-x": webPod}
	return c
}

func withSet(c *pipelinetest.Case, replicaSet string) *pipelinetest.Case {
	c.Cluster.Others["replicasets/web-1"] = replicaSet
	return c
}

func isExempt(t *testing.T, c *pipelinetest.Case, exemption string) bool {
	return c.Run(decider(t, "a", deny("no", 0), rules(`"*"`, `"*/*"`), "exemptions: [{reason: why, "+exemption+"}]")).Refusal == nil
}

func TestExemptionsFollowOnlyProvenOwners(t *testing.T) {
	other := edited(webPod, "image: a", "image: b")
	for name, c := range map[string]struct {
		*pipelinetest.Case
		exempt bool
	}{
		"the workload":                  {inWeb(t, "alice", "deployments.apps", "", deployment), true},
		"its new ReplicaSet":            {inWeb(t, byDeployments, "replicasets.apps", "", replicaSet), true},
		"its new Pod, mutated":          {inWeb(t, byReplicaSets, "pods", "", other), true},
		"its stored Pod":                {inWeb(t, "alice", "pods", webPod, ""), true},
		"a user's Pod":                  {inWeb(t, "alice", "pods", "", webPod), false},
		"a user's ReplicaSet":           {inWeb(t, "alice", "replicasets.apps", "", replicaSet), false},
		"another controller's Pod":      {inWeb(t, controller+"job-controller", "pods", "", webPod), false},
		"a forged ReplicaSet's Pod":     {withSet(inWeb(t, byReplicaSets, "pods", "", webPod), edited(replicaSet, "image: a", "image: b")), false},
		"one with forged labels":        {withSet(inWeb(t, byReplicaSets, "pods", "", webPod), edited(replicaSet, "pod-template-hash", "role")), false},
		"an owner that was replaced":    {withSet(inWeb(t, byReplicaSets, "pods", "", webPod), edited(replicaSet, "uid: d", "uid: e")), false},
		"a new image for its Pod":       {inWeb(t, "alice", "pods", webPod, other), false},
		"a Pod that was given to it":    {inWeb(t, "alice", "pods", edited(webPod, "web-1-x", "db-0"), ""), false},
		"an update that adds the owner": {inWeb(t, "alice", "pods", edited(webPod, "controller: true", "controller: false"), webPod), false},
	} {
		for _, exemption := range []string{"names: [web]", `names: ["*eb"]`, "objectSelector: {matchLabels: {tier: old}}"} {
			assert.Equal(t, c.exempt, isExempt(t, c.Case, exemption), "%s, under %s", name, exemption)
		}
	}
	assert.False(t, isExempt(t, inWeb(t, byReplicaSets, "pods", "", webPod), "names: [web-1], objectSelector: {matchLabels: {tier: old}}"), "one object must meet both")
}

func TestACronJobsExemptionReachesItsPods(t *testing.T) {
	c := write(t, controller+"job-controller", "pods", "", edited(webPod, "apps/v1, kind: ReplicaSet", "batch/v1, kind: Job"))
	c.Cluster.Others = map[string]string{
		"cronjobs/web": `{kind: CronJob, metadata: {name: web, uid: d}, spec: {jobTemplate: {spec: {template: ` + template + `}}}}`,
		"jobs/web-1":   strings.NewReplacer("ReplicaSet", "Job", "apps/v1, kind: Deployment", "batch/v1, kind: CronJob", "pod-template-hash", "batch.kubernetes.io/job-name").Replace(replicaSet),
	}
	assert.True(t, isExempt(t, c, "names: [web]"))
}

func TestWildcardsInExemptions(t *testing.T) {
	c := write(t, "https://issuer.example/#alice", "configmaps", "", `{metadata: {generateName: a.b-}}`)
	for exemption, want := range map[string]bool{
		`namespaces: ["sh*"]`: true, `namespaces: ["*o*"]`: true, `namespaces: ["sh"]`: false, `namespaces: ["ho*"]`: false, `namespaces: ["sho?"]`: false,
		`users: ["https://*#alice"]`: true, `users: ["*bob"]`: false, `groups: ["*"]`: false,
		`names: ["a.b-*"]`: true, `names: ["a.b-"]`: false, `names: ["..b-*"]`: false,
	} {
		assert.Equal(t, want, isExempt(t, c, exemption), exemption)
	}
	assert.False(t, isExempt(t, c.Set("/namespace", `""`), `namespaces: ["*"]`), "a cluster-scoped object")
}

func TestAStatefulSetsExemptionReachesItsClaims(t *testing.T) {
	exempt := func(user, claim string) bool {
		c := write(t, user, "persistentvolumeclaims", "", "{metadata: {name: "+claim+"}}")
		c.Cluster.Others = map[string]string{"statefulsets/old-db": `{metadata: {name: old-db}, spec: {volumeClaimTemplates: [{metadata: {name: my-data}}]}}`}
		return isExempt(t, c, "names: [old-db]")
	}
	assert.True(t, exempt(controller+"statefulset-controller", "my-data-old-db-0"))
	assert.False(t, exempt(controller+"statefulset-controller", "data-not-old-db-0"))
	assert.False(t, exempt("alice", "my-data-old-db-0"))
}
