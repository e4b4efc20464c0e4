package admit

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// view is the request as some deciders see it. Those that see it alike share one,
// until a mutator changes the object.
type view struct {
	projected bool
	lens      lens

	// door is the subresource request behind the view. Its Object is what arrived.
	door subresource.Request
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

func (r *review) setObject(object *jsondoc.Node) {
	if object != r.Object {
		r.Object, r.views, r.labels = object, nil, nil
	}
}

func (r *review) view(ctx context.Context, projected bool, l lens, parent *jsondoc.Node) (*view, error) {
	for _, v := range r.views {
		if v.projected == projected && v.lens == l {
			return v, nil
		}
	}
	v := &view{
		projected: projected, lens: l, door: subresource.Request{Object: r.Object, Parent: parent},
		subject: r.Object, oldSubject: r.OldObject,
		operation: r.Operation, subresource: r.Subresource, kind: r.Kind, options: r.Options,
	}
	if projected {
		if err := r.project(ctx, v); err != nil {
			return nil, err
		}
	}
	v.object, v.hidden = l.show(&r.Request, v.subject)
	v.oldObject, _ = l.show(&r.Request, v.oldSubject)
	switch {
	case r.Subresource == "": // neither a parent nor a via
	case projected && v.subject == r.Object:
		v.via.Object = v.object
	case projected:
		v.via.Object, _ = l.show(&r.Request, r.Object)
	case parent == r.OldObject:
		v.parent = v.oldObject
	default:
		v.parent, _ = l.show(&r.Request, parent)
	}
	if v.operation == pb.Operation_OPERATION_UPDATE {
		changes, finalizing := jsondoc.DescribeUpdate(v.oldSubject, v.subject)
		v.changes, v.finalizing = l.pointers(changes), finalizing
	}
	r.views = append(r.views, v)
	return v, nil
}

// project turns the view of a subresource request into one of its parent.
func (r *review) project(ctx context.Context, v *view) (err error) {
	projection, _ := subresource.Find(r.Subresource)
	if r.Subresource == subresource.Scale {
		if v.door.ReplicaPath, err = r.replicaPath(ctx); err != nil {
			return err
		}
	}
	if v.subject, err = projection.Project(v.door); err != nil {
		// The cause would describe the parent.
		return fmt.Errorf("the parent has no place for this %s", r.Kind.GetKind())
	}
	v.oldSubject, v.operation, v.subresource = v.door.Parent, projection.Appears, ""
	v.via = &pb.Via{Subresource: r.Subresource, Operation: r.Operation}
	if !projection.CarriesParent {
		kind := schema.FromAPIVersionAndKind(v.oldSubject.Get("apiVersion").Text(), v.oldSubject.Get("kind").Text())
		v.kind = &pb.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}
	}
	if projection.Appears != projection.Arrives {
		v.options, err = projectedOptions(r.Object, projection.Appears)
	}
	return err
}

// projectedOptions returns options of the type that goes with the operation.
func projectedOptions(object *jsondoc.Node, operation pb.Operation) (string, error) {
	if operation != pb.Operation_OPERATION_DELETE {
		return `{"kind":"UpdateOptions","apiVersion":"meta.k8s.io/v1"}`, nil
	}
	options := jsondoc.Trust(`{"kind":"DeleteOptions","apiVersion":"meta.k8s.io/v1"}`)
	for name, value := range object.Get("deleteOptions").Members() {
		if err := options.Set(value, name); err != nil {
			return "", err
		}
	}
	return options.JSON(), nil
}
