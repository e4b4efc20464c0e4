package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/subresource"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const (
	exec   = "exec"
	attach = "attach"
	proxy  = "proxy"
)

// door is a subresource whose requests hold an object of a kind of their own.
type door struct {
	apiVersion, kind string
	parents          []string // the built-in kinds that have it
}

func doors() map[string]door {
	pod := []string{"Pod"}
	return map[string]door{
		subresource.Eviction: {"policy/v1", "Eviction", pod},
		subresource.Binding:  {"v1", "Binding", pod},
		subresource.Scale:    {"autoscaling/v1", "Scale", []string{"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"}},
		subresource.Token:    {"authentication.k8s.io/v1", "TokenRequest", []string{"ServiceAccount"}},
		exec:                 {"v1", "PodExecOptions", pod},
		attach:               {"v1", "PodAttachOptions", pod},
		"portforward":        {"v1", "PodPortForwardOptions", pod},
		proxy:                {"v1", "ProxyOptions", []string{"Pod", "Service", "Node"}}, // after the parent's kind
	}
}

// Subresources lists those that a request can be made for.
func Subresources() []string {
	names := slices.Collect(maps.Keys(doors()))
	for _, projection := range subresource.Projections() {
		names = append(names, projection.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func operationOf(name string) pb.Operation {
	operation, _ := subresource.Operation(name)
	return operation
}

func hasSubresource(kind schema.GroupKind, name string) bool {
	if name == "" || name == subresource.Status {
		return true
	}
	if custom := strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io"); custom {
		return name == subresource.Scale
	}
	if d, found := doors()[name]; found {
		return slices.Contains(d.parents, kind.Kind)
	}
	projection, _ := subresource.Find(name)
	return projection.Group == kind.Group && projection.Resource == strings.ToLower(kind.Kind)+"s"
}

// doorOf returns the subresource whose own object this is, or "".
func doorOf(object *jsondoc.Node) string {
	kind := kindOf(object).GroupKind()
	for name, d := range doors() {
		if d.kind == kind.Kind && schema.FromAPIVersionAndKind(d.apiVersion, d.kind).Group == kind.Group {
			return name
		}
	}
	return ""
}

// subresourcesIn returns the subresources that a request names or implies.
func subresourcesIn(words *pb.ReviewRequest, also ...string) []string {
	_, inResource, _ := strings.Cut(words.GetResource(), "/")
	names := append([]string{inResource, words.GetSubresource()}, also...)
	if words.Replicas != nil {
		names = append(names, subresource.Scale)
	}
	if words.GetNode() != "" {
		names = append(names, subresource.Binding)
	}
	if len(words.GetCommand()) > 0 {
		names = append(names, exec)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// subresourceIn is subresourcesIn for a request that must make sense.
func subresourceIn(words *pb.ReviewRequest, also ...string) (name string, err error) {
	switch names := subresourcesIn(words, also...); {
	case len(names) > 1:
		return "", fmt.Errorf("the request is for both %s", strings.Join(names, " and "))
	case len(names) == 1 && !slices.Contains(Subresources(), names[0]):
		return "", fmt.Errorf("%q is not one of the subresources %s", names[0], strings.Join(Subresources(), ", "))
	case len(names) == 1:
		name = names[0]
	}
	if words.GetContainer() != "" && name != exec && name != attach {
		return "", errors.New("only exec and attach take a container")
	}
	return name, nil
}

func (b *builder) findSubresource(context.Context) (err error) {
	own := doorOf(b.given)
	if own != "" {
		b.given, b.body = nil, b.given
	}
	b.Subresource, err = subresourceIn(b.words, own)
	return err
}

// enterDoor makes the subresource's own object, unless it was given, and lets the
// pipeline find the parent.
func (b *builder) enterDoor(ctx context.Context) error {
	parent, err := b.orStored(ctx, cmp.Or(b.old, b.given))
	if err != nil {
		return err
	}
	b.cluster.objects = slices.Insert(b.cluster.objects, 0, parent)

	d := doors()[b.Subresource]
	blank := map[string]any{"apiVersion": d.apiVersion, "kind": d.kind}
	if b.Operation != opConnect {
		blank["metadata"] = map[string]string{"name": b.Name, "namespace": b.Namespace}
	}
	if b.Subresource == proxy {
		blank["kind"] = b.of.Kind + d.kind
	}
	if b.Object, err = jsondoc.From(blank); err != nil {
		return err
	}
	if b.Subresource == subresource.Scale {
		if b.OldObject, err = b.currentScale(ctx, b.Object, parent); err != nil {
			return err
		}
		b.Object = b.OldObject.Clone()
	}
	if b.body != nil {
		b.Object = b.body
	}
	return b.fillIn(parent)
}

func (b *builder) currentScale(ctx context.Context, blank, parent *jsondoc.Node) (*jsondoc.Node, error) {
	path, err := admit.ReplicaPath(ctx, b.cluster, b.Resource)
	if err != nil {
		return nil, err
	}
	count, set := parent.Get(path...).Int()
	if !set && !strings.Contains(b.of.Group, ".") {
		count = 1 // the default of every built-in workload
	}
	running, _ := parent.Get("status", "replicas").Int()
	return blank, errors.Join(blank.Set(jsondoc.NewInt(count), "spec", "replicas"), blank.Set(jsondoc.NewInt(running), "status", "replicas"))
}

// fillIn puts the words that go with a subresource into its object.
func (b *builder) fillIn(parent *jsondoc.Node) (err error) {
	set := func(value any, path ...string) {
		node, encoding := jsondoc.From(value)
		err = errors.Join(err, encoding, b.Object.Set(node, path...))
	}
	switch w := b.words; {
	case w.GetReplicas() < 0:
		return errors.New("replicas cannot be negative")
	case w.Replicas != nil:
		set(w.GetReplicas(), "spec", "replicas")
	case w.GetNode() != "":
		set(map[string]string{"apiVersion": "v1", "kind": "Node", "name": w.GetNode()}, "target")
	case b.body != nil:
	case b.Subresource == subresource.Scale:
		return errors.New("a scale needs the new number of replicas")
	case b.Subresource == subresource.Binding:
		return errors.New("a binding needs a node")
	case b.Subresource == exec || b.Subresource == attach:
		set(true, "stdout")
		set(true, "stderr")
		set(cmp.Or(w.GetContainer(), parent.Get("spec", "containers", "0", "name").Text()), "container")
	}
	if command := b.words.GetCommand(); len(command) > 0 {
		set(command, "command")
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
		for name := range doors() {
			if hasSubresource(t.GroupKind(), name) {
				names = append(names, t.Plural+"/"+name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
