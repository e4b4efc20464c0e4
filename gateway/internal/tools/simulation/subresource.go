package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/postern-dev/postern/gateway/internal/admission/builtin"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/admission/subresource"
	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Subresources lists those that a request can be made for.
func Subresources() []string {
	return slices.Sorted(slices.Values(subresource.Names(func(*subresource.Subresource) bool { return true })))
}

// has reports whether the type has a subresource. Every type has the one without a name.
func (t Type) has(name string) bool {
	s := subresource.Find(t.Resource(), name)
	return name == "" || s.Lists(t.Resource()) || s.Generic && (kube.IsCustom(t.Group) || s.Parents == nil)
}

// rowOf returns the subresource whose own object this is, or a row without a name.
func rowOf(object *jsondoc.Node) *subresource.Subresource {
	kind := builtin.KindOf(object).GroupKind()
	for s := range subresource.All() {
		if !s.CarriesParent() && s.Kind.GroupKind() == kind {
			return s
		}
	}
	return subresource.Find(nil, "")
}

// subresourcesIn returns the subresources that a request names or implies.
func subresourcesIn(spec *pb.ReviewRequest, also ...string) []string {
	_, inResource, _ := strings.Cut(spec.GetResource(), "/")
	names := slices.Concat([]string{inResource, spec.GetSubresource()}, also, subresource.ImpliedBy(spec))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// subresourceIn is subresourcesIn for a request that must make sense.
func subresourceIn(spec *pb.ReviewRequest, also ...string) (name string, err error) {
	switch names := subresourcesIn(spec, also...); {
	case len(names) > 1:
		return "", fmt.Errorf("the request is for both %s", strings.Join(names, " and "))
	case len(names) == 1 && !slices.Contains(Subresources(), names[0]):
		return "", fmt.Errorf("%q is not one of the subresources %s", names[0], strings.Join(Subresources(), ", "))
	case len(names) == 1:
		name = names[0]
	}
	takers := subresource.Names(func(s *subresource.Subresource) bool { return s.TakesContainer })
	if spec.GetContainer() != "" && !slices.Contains(takers, name) {
		return "", fmt.Errorf("only %s take a container", strings.Join(takers, " and "))
	}
	return name, nil
}

func (b *builder) findSubresource(context.Context) (err error) {
	own := rowOf(b.given).Name
	if own != "" {
		b.given, b.body = nil, b.given
	}
	b.Subresource, err = subresourceIn(b.spec, own)
	return err
}

// simulateSubresource makes the subresource's own object, unless it was given, and lets the
// pipeline find the parent.
func (b *builder) simulateSubresource(ctx context.Context, s *subresource.Subresource) error {
	parent, err := b.orStored(ctx, cmp.Or(b.old, b.given))
	if err != nil {
		return err
	}
	b.cluster.objects = slices.Insert(b.cluster.objects, 0, parent)
	r, err := s.NewRequest(b.Resource, b.body, parent, func(name string) (*jsondoc.Node, error) {
		return pipeline.IgnoreGone(b.cluster.Get(ctx, builtin.Definitions(), "", name))
	})
	if err == nil {
		b.Object, b.OldObject, err = s.Simulate(b.spec, b.Resource, b.Namespace, b.Name, r)
	}
	return err
}

// ResourceNames lists the built-in resources, and those of their subresources that can
// be reviewed by a name alone.
func ResourceNames() []string {
	var names []string
	for _, t := range BuiltIn() {
		if t.Version != "v1" {
			continue
		}
		names = append(names, t.Plural)
		for s := range subresource.All() {
			if !s.CarriesParent() && s.Lists(t.Resource()) {
				names = append(names, t.Plural+"/"+s.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
