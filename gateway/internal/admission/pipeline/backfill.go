package pipeline

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/postern-dev/postern/gateway/internal/admission/builtin"
	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// withoutBackfill drops those of a mutator's changes that have nothing to do with an update,
// because it would make them to the stored object too. They may be to an immutable field, and
// the API server would then refuse every update. They stay where they are known to be safe.
func (r *evaluation) withoutBackfill(ctx context.Context, c *call, changes jsondoc.Patch) jsondoc.Patch {
	if r.Operation != pb.Operation_OPERATION_UPDATE || r.Subresource != "" {
		return changes
	}
	unasked := func(op jsondoc.Op) bool {
		return !r.isSafeToBackfill(ctx, op.Path) && jsondoc.Equal(r.OldObject.Get(op.Path...), r.Object.Get(op.Path...))
	}
	if !slices.ContainsFunc(changes, unasked) {
		return changes
	}
	onStored := map[string]jsondoc.Op{}
	for _, op := range r.changesToStored(ctx, c) {
		onStored[op.Path.String()] = op
	}
	return c.drop(changes, "only a new object gets them", func(op jsondoc.Op) bool {
		same := onStored[op.Path.String()]
		return same.Verb == op.Verb && jsondoc.Equal(same.Value, op.Value) && unasked(op)
	})
}

// changesToStored returns what a mutator does in an update that changes nothing.
func (r *evaluation) changesToStored(ctx context.Context, c *call) jsondoc.Patch {
	again := r.dryRun(r.OldObject).prepareNow(ctx, candidate{Decider: c.Decider})
	if again == nil {
		return nil
	}
	if again.run(ctx); again.Response.GetPatch() == nil {
		return nil
	}
	edited, err := edit(again, again.Response.GetPatch())
	if err != nil {
		return nil
	}
	return jsondoc.Diff(r.OldObject, edited)
}

func (r *evaluation) isSafeToBackfill(ctx context.Context, path jsondoc.Path) bool {
	under := func(prefix ...string) bool { return path.Within(prefix) }
	switch group := r.Resource.GetGroup(); {
	case under("metadata"):
		return true
	case r.is("", "configmaps") || r.is("", "secrets"):
		return !under("type") && !r.OldObject.Get("immutable").IsTrue()
	case group == "apps" || r.is("batch", "cronjobs"):
		// To change a template that the client has left alone would replace every Pod.
		return (under("spec", "template") || under("spec", "jobTemplate")) && !jsondoc.Equal(r.OldObject.Get(path[:2]...), r.Object.Get(path[:2]...))
	case kube.IsCustom(group):
		definition, err := r.get(ctx, &r.definition, builtin.Definitions(), "", r.Resource.GetResource()+"."+group)
		return err == nil && !hasTransitionRule(definition.Get("spec", "versions").Named(r.Resource.GetVersion()).Get("schema", "openAPIV3Schema"), path)
	}
	return false
}

// hasTransitionRule reports whether a schema limits changes above, at or below a path.
func hasTransitionRule(schema *jsondoc.Node, path jsondoc.Path) bool {
	for _, step := range path {
		if strings.Contains(schema.Get("x-kubernetes-validations").JSON(), "oldSelf") {
			return true
		}
		schema = cmp.Or(schema.Get("properties", step), schema.Get("items"), schema.Get("additionalProperties"))
	}
	return strings.Contains(schema.JSON(), "oldSelf")
}
