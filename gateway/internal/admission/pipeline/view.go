package pipeline

import (
	"context"
	"fmt"

	"github.com/postern-dev/postern/gateway/internal/admission/builtin"
	"github.com/postern-dev/postern/gateway/internal/admission/subresource"
	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// view is the request as some deciders see it. Those that see it alike share one,
// until a mutator changes the object.
type view struct {
	projected  bool
	visibility visibility

	// arrived is the subresource request behind the view. Its Object is what arrived.
	arrived subresource.Request
	// subject is the object that patches apply to, with nothing hidden.
	subject, oldSubject *jsondoc.Node
	hidden              []jsondoc.Path

	operation                          pb.Operation
	subresource                        string
	kind                               *pb.Kind
	object, oldObject, parent, options string
	via                                *pb.Via
	changes                            []string
	finalizing                         bool
}

func (r *evaluation) setObject(object *jsondoc.Node) {
	if object != r.Object {
		r.Object, r.views, r.labels = object, nil, nil
	}
}

func (r *evaluation) view(ctx context.Context, projected bool, seen visibility, parent *jsondoc.Node) (*view, error) {
	for _, v := range r.views {
		if v.projected == projected && v.visibility == seen {
			return v, nil
		}
	}
	v := &view{
		projected: projected, visibility: seen, arrived: subresource.Request{Object: r.Object, Parent: parent},
		subject: r.Object, oldSubject: r.OldObject,
		operation: r.Operation, subresource: r.Subresource, kind: r.Kind, options: r.Options,
	}
	if projected {
		if err := r.project(ctx, v); err != nil {
			return nil, err
		}
	}
	v.object, v.hidden = seen.show(&r.Request, v.subject)
	v.oldObject, _ = seen.show(&r.Request, v.oldSubject)
	switch {
	case r.Subresource == "": // neither a parent nor a via
	case projected && v.subject == r.Object:
		v.via.Object = v.object
	case projected:
		v.via.Object, _ = seen.show(&r.Request, r.Object)
	case parent == r.OldObject:
		v.parent = v.oldObject
	default:
		v.parent, _ = seen.show(&r.Request, parent)
	}
	if v.operation == pb.Operation_OPERATION_UPDATE {
		changes, finalizing := kube.DescribeUpdate(v.oldSubject, v.subject)
		v.changes, v.finalizing = seen.pointers(changes), finalizing
	}
	r.views = append(r.views, v)
	return v, nil
}

// project turns the view of a subresource request into one of its parent.
func (r *evaluation) project(ctx context.Context, v *view) (err error) {
	v.arrived, err = r.sub.NewRequest(r.Resource, r.Object, v.arrived.Parent, func(name string) (*jsondoc.Node, error) {
		return IgnoreGone(r.get(ctx, &r.definition, builtin.Definitions(), "", name))
	})
	if err != nil {
		return err
	}
	if v.subject, err = r.sub.Project(v.arrived); err != nil {
		// The cause would describe the parent.
		return fmt.Errorf("the parent has no place for this %s", r.Kind.GetKind())
	}
	v.oldSubject, v.operation, v.subresource = v.arrived.Parent, r.sub.Effect, ""
	v.via = &pb.Via{Subresource: r.Subresource, Operation: r.Operation}
	if !r.sub.CarriesParent() {
		v.kind = builtin.ProtoKind(builtin.KindOf(v.oldSubject))
	}
	v.options, err = r.sub.ProjectOptions(r.Object, r.Options)
	return err
}
