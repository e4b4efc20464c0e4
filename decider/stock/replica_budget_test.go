package stock_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/stock"
)

func container(name, memory string) string {
	return fmt.Sprintf(`{name: %s, resources: {limits: {memory: "%s", cpu: 1}}}`, name, memory)
}

func sidecar(name, memory string) string {
	return "{restartPolicy: Always, " + container(name, memory)[1:]
}

func one(memory string) string { return "containers: [" + container("app", memory) + "]" }

func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: web}, spec: {%s}}", apiVersion, kind, spec)
}

func template(pod string) string { return "template: {spec: {" + pod + "}}" }

func deployment(replicas int, pod string) string {
	return object("apps/v1", "Deployment", fmt.Sprintf("replicas: %d, %s", replicas, template(pod)))
}

func widget(size int) string {
	return object("example.com/v1", "Widget", fmt.Sprintf("pool: {size: %d}, %s", size, template(one("1Gi"))))
}

func TestPodArithmetic(t *testing.T) {
	for pod, want := range map[string]string{
		"containers: [" + container("a", "1Gi") + "," + container("b", "512Mi") + "]":                  "1536Mi",
		one("1Gi") + ", initContainers: [" + container("i", "3Gi") + "," + container("j", "2Gi") + "]": "3Gi",
		one("2Gi") + ", initContainers: [" + sidecar("s", "1Gi") + "," + container("i", "1Gi") + "]":   "3Gi",
		one("1Gi") + ", initContainers: [" + sidecar("s", "1Gi") + "," + container("i", "4Gi") + "]":   "5Gi",
		one("1Gi") + ", initContainers: [" + container("i", "4Gi") + "," + sidecar("s", "1Gi") + "]":   "4Gi",
		one("1Gi") + ", overhead: {memory: 1Gi}, ephemeralContainers: [{name: debug}]":                 "2Gi",
		"containers: [{name: a}], resources: {limits: {memory: 6Gi}}, overhead: {memory: 1Gi}":         "7Gi",
		one("1Gi") + ", resources: {limits: {cpu: 9}}":                                                 "1Gi",
	} {
		create := decidertest.Create(object("v1", "Pod", pod))
		out := decidertest.Run(t, stock.Handlers()["replica-budget"], create.WithParams("maxMemory: 1Mi"))
		assert.Equal(t, "denied: web does not fit its budget; 1 × "+want+" of memory is "+want+", over the budget of 1Mi", out.String())
		assert.True(t, decidertest.Run(t, stock.Handlers()["replica-budget"], create.WithParams("maxMemory: "+want)).Allowed, pod)
	}
}

func TestReplicaBudget(t *testing.T) {
	const (
		memory    = "maxMemory: 4Gi"
		allowed   = "allowed"
		over      = "5 × 1Gi of memory is 5Gi, over the budget of 4Gi"
		unlimited = "containers: [{name: app}]"
		unset     = "spec.template.spec.containers[0].resources.limits.memory: must be set"
	)
	create, update, scale := decidertest.Create, decidertest.Update, decidertest.Scale
	gi := one("1Gi")
	job := func(counts string) string { return object("batch/v1", "Job", counts+template(gi)) }
	daemons := object("apps/v1", "DaemonSet", template(gi))
	opaque := object("example.com/v1", "Database", "replicas: 3")
	for name, c := range map[string]struct {
		req          decidertest.Request
		params, want string
	}{
		"at the budget":   {create(deployment(4, gi)), memory, allowed},
		"over it":         {create(deployment(5, gi)), memory, "spec.replicas: " + over},
		"cpu":             {create(deployment(3, gi)), "maxCPU: 2500m", "3 × 1 of cpu is 3, over the budget of 2500m"},
		"replicas":        {create(deployment(3, unlimited)), "maxReplicas: 2", "spec.replicas: 3 replicas exceed the budget of 2"},
		"a zero budget":   {create(deployment(1, gi)), "maxReplicas: 0", "exceed the budget of 0"},
		"absent replicas": {create(object("apps/v1", "StatefulSet", template(one("5Gi")))), memory, "1 × 5Gi"},
		"a controller":    {create(object("v1", "ReplicationController", "replicas: 5, "+template(gi))), memory, over},
		"beyond 64 bits":  {create(deployment(1<<30, one("16Gi"))), memory, "is 1.84e+19, over"},

		"no limit":                    {create(deployment(1, unlimited)), memory, unset},
		"a limit of zero":             {create(deployment(1, one("0"))), memory, unset},
		"an absurd limit":             {create(deployment(1, one("1e999999999"))), memory, unset},
		"no limit on an init":         {create(deployment(1, gi+", initContainers: [{name: i}]")), memory, "initContainers[0].resources.limits.memory: must be set"},
		"no limit and no replicas":    {create(deployment(0, unlimited)), memory, allowed},
		"no limit, scaled from zero":  {scale(deployment(0, unlimited), 1), memory, unset},
		"no limit, scaled down":       {scale(deployment(3, unlimited), 2), memory, allowed},
		"no limit, edited":            {update(deployment(3, unlimited), deployment(3, unlimited+", hostname: a")), memory, allowed},
		"a limit removed":             {update(deployment(3, gi), deployment(2, unlimited)), memory, unset},
		"a limit that fits, added":    {update(deployment(3, unlimited), deployment(3, gi)), memory, allowed},
		"a limit too high, added":     {update(deployment(5, unlimited), deployment(5, gi)), memory, over},
		"over, and going down":        {scale(deployment(9, gi), 5), "{maxMemory: 4Gi, maxReplicas: 2}", allowed},
		"over, with the same total":   {update(deployment(10, gi), deployment(5, one("2Gi"))), memory, allowed},
		"memory falls, but cpu rises": {update(deployment(5, one("9Gi")), deployment(6, gi)), "{maxMemory: 4Gi, maxCPU: 4}", "budget; spec.replicas: 6 × 1 of cpu"},

		"scale":                  {scale(deployment(1, gi), 5), memory, over},
		"a rule on scale":        {scale(deployment(0, gi), 5).OnSubresource(), memory, over},
		"a rule on scale, down":  {scale(deployment(9, gi), 5).OnSubresource(), memory, allowed},
		"a rule on scale, to 0":  {scale(deployment(9, unlimited), 0).OnSubresource(), memory, allowed},
		"a Job":                  {create(job("parallelism: 5, ")), memory, "spec.parallelism: " + over},
		"a Job with little work": {create(job("parallelism: 50, completions: 4, ")), memory, allowed},
		"a CronJob":              {create(object("batch/v1", "CronJob", "jobTemplate: {spec: {parallelism: 5, "+template(gi)+"}}")), memory, over},
		"a resized Pod":          {update(object("v1", "Pod", gi), object("v1", "Pod", one("5Gi"))), memory, "1 × 5Gi"},

		"a custom scale":              {scale(widget(1), 5, "spec", "pool", "size"), memory, "spec.pool.size: " + over},
		"a custom scale, down":        {scale(widget(9), 5, "spec", "pool", "size"), memory, allowed},
		"a custom edit":               {update(widget(1), widget(5)), "{maxMemory: 4Gi, replicasPath: /spec/pool/size}", over},
		"a custom edit, with no path": {update(widget(1), widget(5)), memory, "params give no replicasPath"},
		"no template":                 {create(opaque), memory, "no Pod template"},
		"no template, scaled down":    {scale(opaque, 2), memory, allowed},
		"no template, edited":         {update(opaque, object("example.com/v1", "Database", "replicas: 2, memory: 1Ti")), memory, "no Pod template"},
		"no template needed":          {create(opaque), "maxReplicas: 3", allowed},
		"a count that is none":        {create(object("example.com/v1", "Database", `replicas: "9"`)), "maxReplicas: 3", "spec.replicas is not a count"},
		"a DaemonSet":                 {create(daemons), memory, "a DaemonSet has no replica count"},
		"a DaemonSet's metadata":      {update(daemons, daemons), memory, allowed},

		"a deletion":  {decidertest.Delete(deployment(9, gi)), memory, allowed},
		"an eviction": {decidertest.Evict(object("v1", "Pod", unlimited)).OnSubresource(), memory, allowed},
		"no workload": {create(object("apps/v1", "ControllerRevision", "")), memory, allowed},
	} {
		t.Run(name, func(t *testing.T) {
			out := decidertest.Run(t, stock.Handlers()["replica-budget"], c.req.WithParams(c.params))
			assert.Equal(t, c.want == allowed, out.Allowed)
			assert.Contains(t, out.String(), c.want)
		})
	}
}

func TestReplicaBudgetIsExactAtAnySize(t *testing.T) {
	random, handler := rand.New(rand.NewPCG(1, 2)), stock.Handlers()["replica-budget"]
	for range 300 {
		a, b, replicas := 1+random.Int64()>>random.IntN(62)/2, 1+random.Int64()>>random.IntN(62)/2, 1+random.Int32()>>random.IntN(30)/2
		total := new(big.Int).Mul(big.NewInt(a), big.NewInt(1000))
		total.Mul(total.Add(total, big.NewInt(b)), big.NewInt(int64(replicas)))
		req := decidertest.Create(deployment(int(replicas), "containers: ["+container("a", fmt.Sprint(a))+","+container("b", fmt.Sprint(b, "m"))+"]"))

		require.True(t, decidertest.Run(t, handler, req.WithParams(fmt.Sprintf("maxMemory: %vm", total))).Allowed, total)
		total.Sub(total, big.NewInt(1))
		require.False(t, decidertest.Run(t, handler, req.WithParams(fmt.Sprintf("maxMemory: %vm", total))).Allowed, total)
	}
}
