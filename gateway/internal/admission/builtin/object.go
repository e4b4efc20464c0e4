package builtin

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Check refuses what the API server could not decode, such as a label that YAML has
// read as a boolean, which no selector would match.
func Check(object *jsondoc.Node) error {
	for _, field := range []string{"apiVersion", "kind"} {
		if object.Get(field).Text() == "" {
			return fmt.Errorf("%s is missing or not a string", field)
		}
	}
	version, err := schema.ParseGroupVersion(object.Get("apiVersion").Text())
	if err != nil {
		return fmt.Errorf("apiVersion: %w", err)
	}
	kind := ProtoKind(version.WithKind(object.Get("kind").Text()))
	fits := func(path jsondoc.Path, value *jsondoc.Node) bool {
		return CheckTypes(kind, object, jsondoc.Patch{{Path: path, Value: value}}) == nil
	}
	if fits(nil, object) {
		return nil
	}
	path := misfit(nil, object, fits)
	value, field := object.Get(path...), strings.Join(path, ".")
	if value.Kind() < jsondoc.Array && value.Kind() != jsondoc.String && fits(path, jsondoc.NewString(value.JSON())) {
		return fmt.Errorf("%s: expected a string (quote it), found %s", field, value.Kind())
	}
	return fmt.Errorf("%s: the value, %s, has the wrong type or form for a %s", field, value.Kind(), kind.GetKind())
}

// misfit returns the place to blame within a value that does not fit.
func misfit(path jsondoc.Path, value *jsondoc.Node, fits func(jsondoc.Path, *jsondoc.Node) bool) jsondoc.Path {
	if value.Kind() == jsondoc.Object && fits(path, jsondoc.NewObject()) {
		for name, member := range value.Members() {
			if !fits(path.Child(name), member) {
				return misfit(path.Child(name), member, fits)
			}
		}
	}
	if value.Kind() == jsondoc.Array && fits(path, jsondoc.NewArray()) {
		for i, item := range value.Items() {
			if at := path.Child(strconv.Itoa(i)); !fits(at, item) {
				return misfit(at, item, fits)
			}
		}
	}
	return path
}

// KindOf returns the type that an object states.
func KindOf(object *jsondoc.Node) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(object.Get("apiVersion").Text(), object.Get("kind").Text())
}

// ProtoKind spells a kind as the protocol does.
func ProtoKind(kind schema.GroupVersionKind) *pb.Kind {
	return &pb.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}
}
