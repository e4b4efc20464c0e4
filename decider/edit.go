package decider

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// Set puts a Go value here, in place of whatever was, and creates missing
// parents.
//
// Like every edit, it returns no error: one that cannot be made turns the
// handler's Allow into a failure that names the field.
func (v Value) Set(value any) {
	v.editWith(value, func(root, value *jsondoc.Node, path jsondoc.Path) error { return root.Set(value, path...) })
}

// SetIfAbsent is Set for a value that is missing or null.
func (v Value) SetIfAbsent(value any) {
	if !v.Exists() {
		v.Set(value)
	}
}

// Delete removes this member or item, if it is there.
func (v Value) Delete() {
	if v.node() == nil {
		return
	}
	v.edit(func(root *jsondoc.Node, path jsondoc.Path) error {
		if !root.Delete(path...) {
			return errors.New("it cannot be removed")
		}
		return nil
	})
}

// Append adds an item to this list, which it creates if need be. A mutator may
// see its own output, so prefer [Value.AppendIfAbsent] or [Value.Upsert].
func (v Value) Append(item any) {
	v.editWith(item, func(root, item *jsondoc.Node, path jsondoc.Path) error { return root.Append(item, path...) })
}

// AppendIfAbsent appends an item unless the list has one of that name, or, if
// the item has no name, an equal one.
func (v Value) AppendIfAbsent(item any) {
	v.editWith(item, func(root, item *jsondoc.Node, path jsondoc.Path) error {
		name := item.Get("name").Text()
		for _, other := range root.Get(path...).Items() {
			if name != "" && other.Get("name").Text() == name || jsondoc.Equal(other, item) {
				return nil
			}
		}
		return root.Append(item, path...)
	})
}

// Upsert replaces the list's item of the same name, or appends. If item is a
// struct, the fields that its type does not know are kept.
func (v Value) Upsert(item any) {
	v.editWith(item, func(root, wanted *jsondoc.Node, path jsondoc.Path) error {
		name := wanted.Get("name").Text()
		if name == "" {
			return errors.New("the item has no name")
		}
		present := v.Named(name)
		if !present.Exists() {
			return root.Append(wanted, path...)
		}
		itemType := reflect.Indirect(reflect.ValueOf(item)).Type()
		if _, untyped := item.(Value); untyped || itemType.Kind() != reflect.Struct {
			return present.node().Set(wanted)
		}
		known, err := present.roundTrip(reflect.New(itemType).Interface())
		if err == nil {
			present.node().Replay(known, wanted)
		}
		return err
	})
}

// Edit changes a value through a Go type:
//
//	decider.Edit(req.Object(), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "batch" })
//
// Only what change changed is written back, with list items matched by name.
// Fields that T lacks are kept, and untouched values keep their spelling.
func Edit[T any](v Value, change func(*T)) {
	var typed T
	before, err := v.roundTrip(&typed)
	if err != nil {
		v.fail(err)
		return
	}
	change(&typed)
	v.editWith(&typed, func(root, after *jsondoc.Node, path jsondoc.Path) error {
		if jsondoc.Equal(before, after) {
			return nil
		}
		if root.Get(path...) == nil {
			if err := root.Set(jsondoc.Trust("null"), path...); err != nil {
				return err
			}
		}
		root.Get(path...).Replay(before, after)
		return nil
	})
}

// roundTrip decodes the value, and returns what the Go type made of it.
func (v Value) roundTrip(into any) (*jsondoc.Node, error) {
	if err := v.Decode(into); err != nil {
		return nil, err
	}
	return jsondoc.From(into)
}

func (v Value) editWith(value any, apply func(root, value *jsondoc.Node, path jsondoc.Path) error) {
	encoded, err := jsondoc.From(value)
	if err != nil {
		v.fail(err)
		return
	}
	v.edit(func(root *jsondoc.Node, path jsondoc.Path) error { return apply(root, encoded, path) })
}

func (v Value) edit(apply func(root *jsondoc.Node, path jsondoc.Path) error) {
	doc := v.doc
	switch path, ok := v.path(); {
	case doc != &doc.req.object:
		v.fail(fmt.Errorf("%s is read-only", doc.name))
	case !ok || doc.root == nil:
		v.fail(errors.New("it is not there"))
	default:
		if doc.original == nil {
			doc.original = doc.root.Clone()
		}
		if err := apply(doc.root, path); err != nil {
			v.fail(err)
		}
		doc.edits++
	}
}

func (v Value) fail(cause error) {
	req := v.doc.req
	req.editErr = cmp.Or(req.editErr, fmt.Errorf("cannot edit %s: %w", v.describe(), cause))
}
