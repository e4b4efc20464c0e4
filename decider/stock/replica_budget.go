package stock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
)

type replicaBudgetParams struct {
	MaxMemory   *jsondoc.Node `json:"maxMemory"`
	MaxCPU      *jsondoc.Node `json:"maxCPU"`
	MaxReplicas *int64        `json:"maxReplicas"`
	// ReplicasPath is a JSON Pointer to a custom resource's replica count.
	ReplicasPath string `json:"replicasPath"`

	budgets      []budget
	replicasPath jsondoc.Path
}

// budget bounds one resource, summed over all replicas.
type budget struct {
	resource string
	max      resource.Quantity
}

func (p *replicaBudgetParams) Validate() (err error) {
	if err := errors.Join(p.addBudget("maxMemory", "memory", p.MaxMemory), p.addBudget("maxCPU", "cpu", p.MaxCPU)); err != nil {
		return err
	}
	if p.replicasPath, err = jsondoc.ParsePointer(p.ReplicasPath); err != nil {
		return fmt.Errorf("replicasPath: %w", err)
	}
	switch {
	case p.ReplicasPath != "" && !strings.HasPrefix(p.ReplicasPath, "/spec/"):
		return errors.New("replicasPath: must start with /spec/")
	case p.MaxReplicas != nil && *p.MaxReplicas < 0:
		return errors.New("maxReplicas: must not be negative")
	case p.MaxReplicas == nil && len(p.budgets) == 0:
		return errors.New("set at least one of maxMemory, maxCPU and maxReplicas")
	}
	return nil
}

func (p *replicaBudgetParams) addBudget(field, name string, value *jsondoc.Node) error {
	if value == nil {
		return nil
	}
	amount, ok := parseQuantity(value.JSON())
	if !ok {
		return fmt.Errorf("%s: %s is not a quantity such as 8Gi or 500m", field, value.JSON())
	}
	p.budgets = append(p.budgets, budget{name, amount})
	return nil
}

// enforceBudget denies a workload that is over budget, unless the change does
// not make that worse.
func enforceBudget(_ context.Context, req *decider.Request, params replicaBudgetParams) decider.Result {
	if !mayAddLoad(req) {
		return decider.Allow()
	}
	now, was, err := params.workloads(req)
	if err != nil {
		return decider.Denyf("%s cannot be held to the budget: %v", req.DisplayName(), err)
	}
	// If the count is all that changes, fewer Pods use less, whatever their size.
	if now.replicas < was.replicas && specChanges(req) == 1 {
		return decider.Allow()
	}
	var violations []decider.Violation
	if params.MaxReplicas != nil && now.replicas > max(*params.MaxReplicas, was.replicas) {
		violations = append(violations, decider.Violation{
			Field: now.field, Message: fmt.Sprintf("%d replicas exceed the budget of %d", now.replicas, *params.MaxReplicas),
		})
	}
	for _, budget := range params.budgets {
		violations = append(violations, budget.check(now, was)...)
	}
	if len(violations) > 0 {
		return decider.Deny(req.DisplayName()+" does not fit its budget", violations...)
	}
	return decider.Allow()
}

// mayAddLoad rules out what a broad rule also matches: deletions, evictions,
// edits of metadata, and built-in kinds that run no Pods.
func mayAddLoad(req *decider.Request) bool {
	if req.Operation == decider.Delete || req.Operation == decider.Connect {
		return false
	}
	if req.Operation == decider.Update && req.Object().Get("spec").Equal(req.OldObject().Get("spec")) {
		return false
	}
	kind := kindOf(req)
	_, group, _ := strings.Cut(kind, ".")
	return kind == "" || kube.IsCustom(group) || req.Subresource == "scale" || replicaCounters[kind] != nil
}

func specChanges(req *decider.Request) (count int) {
	for _, change := range req.Changes() {
		if strings.HasPrefix(change, "/spec/") {
			count++
		}
	}
	return count
}

// workload is a number of like Pods.
type workload struct {
	replicas int64
	field    string // where that number is
	pod      decider.Value
}

type replicaCounter func(object decider.Value) (workload, error)

var replicaCounters = map[string]replicaCounter{
	"Pod":                   func(pod decider.Value) (workload, error) { return workload{1, "", pod.PodSpec()}, nil },
	"ReplicationController": countAt(1, "spec", "replicas"),
	"Deployment.apps":       countAt(1, "spec", "replicas"),
	"ReplicaSet.apps":       countAt(1, "spec", "replicas"),
	"StatefulSet.apps":      countAt(1, "spec", "replicas"),
	"Job.batch":             countJob("spec"),
	"CronJob.batch":         countJob("spec", "jobTemplate", "spec"),
	"DaemonSet.apps": func(decider.Value) (workload, error) {
		return workload{}, errors.New("a DaemonSet has no replica count")
	},
}

func countAt(ifAbsent int64, path ...string) replicaCounter {
	return func(object decider.Value) (workload, error) {
		count := object.Get(path...)
		replicas, ok := count.Int()
		if !count.Exists() {
			replicas = ifAbsent
		} else if !ok || replicas < 0 {
			return workload{}, fmt.Errorf("%s is not a count", count.Field())
		}
		return workload{replicas, count.Field(), object.PodSpec()}, nil
	}
}

// countJob counts the Pods that a Job runs at once.
func countJob(spec ...string) replicaCounter {
	parallel := countAt(1, append(spec, "parallelism")...)
	return func(job decider.Value) (workload, error) {
		w, err := parallel(job)
		if completions, ok := job.Get(spec...).Get("completions").Int(); ok && completions >= 0 {
			w.replicas = min(w.replicas, completions)
		}
		return w, err
	}
}

// workloads returns the workload as it would become and as it is. What cannot be
// measured of the latter counts as nothing, which excuses nothing.
func (p *replicaBudgetParams) workloads(req *decider.Request) (now, was workload, err error) {
	count, countScale := replicaCounters[kindOf(req)], countAt(0, "spec", "replicas")
	switch {
	case req.Subresource == "scale":
		now, err = countScale(req.Object())
		was, _ = countScale(req.OldObject())
		now.pod, was.pod = req.Parent().PodSpec(), req.Parent().PodSpec()
		return now, was, err
	case count != nil:
	case req.Via == "scale":
		// The count is wherever the resource's definition says: the one change.
		now, err = countScale(req.ViaObject())
		now.pod = req.Object().PodSpec()
		if changes := req.Changes(); len(changes) == 1 {
			path, _ := jsondoc.ParsePointer(changes[0])
			was, _ = countAt(0, path...)(req.OldObject())
			now.field = req.Object().Get(path...).Field()
		}
		return now, was, err
	case len(p.replicasPath) > 0:
		count = countAt(1, p.replicasPath...)
	default:
		count = countCustom
	}
	if req.OldObject().Exists() {
		was, _ = count(req.OldObject())
	}
	now, err = count(req.Object())
	return now, was, err
}

func countCustom(object decider.Value) (workload, error) {
	if !object.Get("spec", "replicas").Exists() {
		return workload{}, errors.New("it has no spec.replicas, and the Decider's params give no replicasPath")
	}
	return countAt(0, "spec", "replicas")(object)
}

func (b budget) check(now, was workload) (violations []decider.Violation) {
	if now.replicas == 0 {
		return nil
	}
	if !now.pod.Exists() {
		return []decider.Violation{{Message: "it has no Pod template to read " + b.resource + " limits from"}}
	}
	limit, oldLimit := podLimit(now.pod, b.resource), podLimit(was.pod, b.resource)
	known := namesOf(slices.Values(oldLimit.unlimited))
	for _, container := range limit.unlimited {
		if (!known[container.Get("name").Text()] || now.replicas > was.replicas) && len(violations) < maxNamedFields {
			violations = append(violations, container.Get("resources", "limits", b.resource).Violation("must be set, and above zero"))
		}
	}
	total := times(limit.amount, now.replicas)
	if allowed := b.max.DeepCopy(); total.Cmp(allowed) > 0 && total.Cmp(times(oldLimit.amount, was.replicas)) > 0 {
		violations = append(violations, decider.Violation{Field: now.field, Message: fmt.Sprintf(
			"%d × %s of %s is %s, over the budget of %s", now.replicas, spell(limit.amount), b.resource, spell(total), spell(allowed))})
	}
	return violations
}
