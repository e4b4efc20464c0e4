package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/postern-dev/postern/gateway/internal/admission/housekeeping"
	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
)

// A controller that does not recognize what it has made makes another, without end. This
// file keeps mutators from causing that.

// withoutDeploymentsFields drops changes to what a Deployment finds its ReplicaSets by.
func (r *evaluation) withoutDeploymentsFields(ctx context.Context, c *call, changes jsondoc.Patch) jsondoc.Patch {
	if !r.is("apps", "replicasets") || r.Subresource != "" {
		return changes
	}
	return c.drop(changes, "a Deployment controls this ReplicaSet; change the Deployment instead", func(op jsondoc.Op) bool {
		return slices.ContainsFunc([]jsondoc.Path{{"spec", "template"}, {"spec", "selector"}}, op.Path.Overlaps) &&
			(housekeeping.ActsAs(r.User, "deployment-controller") || len(r.workloads(ctx)) > 0)
	})
}

// checkStillOwned fails a patch that takes a controller's object away from its workload. To
// drop such a change instead would let a selector shield any label from a mutator.
func (r *evaluation) checkStillOwned(ctx context.Context, before, after *jsondoc.Node, changes jsondoc.Patch) error {
	if kube.ControllerOf(before) == nil || !housekeeping.IsController(r.User) {
		return nil
	}
	if !jsondoc.Equal(kube.ControllerOf(before), kube.ControllerOf(after)) {
		return errors.New("it changes the owner reference that the object's controller needs")
	}
	// Selectors that an added label can break are rare, and not worth a lookup for every Pod.
	relabels := slices.ContainsFunc(changes, func(op jsondoc.Op) bool {
		return op.Verb != jsondoc.Add && op.Path.Overlaps(jsondoc.Path{"metadata", "labels"})
	})
	if !relabels || len(r.workloads(ctx)) == 0 {
		return nil
	}
	owner := r.workloads(ctx)[0]
	if selector, err := selectorOf(owner); err != nil || !selector.Matches(labels.Set(after.Get("metadata", "labels").StringMap())) {
		return fmt.Errorf("it changes a label that %s %s selects the object by", owner.Get("kind").Text(), owner.Get("metadata", "name").Text())
	}
	return nil
}

func selectorOf(workload *jsondoc.Node) (labels.Selector, error) {
	written := workload.Get("spec", "selector")
	if written == nil || workload.Get("kind").Text() == "ReplicationController" {
		return labels.SelectorFromSet(written.StringMap()), nil
	}
	var selector metav1.LabelSelector
	if err := written.Decode(&selector); err != nil {
		return nil, err
	}
	return metav1.LabelSelectorAsSelector(&selector)
}
