package jsondoc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Verb is what a patch operation does.
type Verb string

// The verbs of RFC 6902.
const (
	Add     Verb = "add"
	Remove  Verb = "remove"
	Replace Verb = "replace"
	Move    Verb = "move"
	Copy    Verb = "copy"
	Test    Verb = "test"
)

// maxCopied bounds the bytes that one patch may copy: each copy can double a
// document.
const maxCopied = 3 << 20

// Op is one operation of a patch.
type Op struct {
	Verb  Verb
	Path  Path
	From  Path  // for Move and Copy; otherwise nil
	Value *Node // for Add, Replace and Test; otherwise nil
}

// Patch is a JSON Patch (RFC 6902). Its errors name paths, never values.
type Patch []Op

// ParsePatch reads a JSON Patch.
func ParsePatch(text string) (Patch, error) {
	list, err := Parse(text)
	if err != nil {
		return nil, err
	}
	if list.Kind() != Array {
		return nil, fmt.Errorf("a JSON Patch is a list, not %s", list.Kind())
	}
	patch := make(Patch, list.Len())
	for i, item := range list.Items() {
		if patch[i], err = parseOp(item); err != nil {
			return nil, fmt.Errorf("operation %d: %w", i, err)
		}
	}
	return patch, nil
}

func parseOp(item *Node) (op Op, err error) {
	pointer := func(name string) (Path, error) {
		if item.Get(name).Kind() != String {
			return nil, fmt.Errorf("%q is missing or not a string", name)
		}
		return ParsePointer(item.Get(name).Text())
	}
	if op.Path, err = pointer("path"); err != nil {
		return op, err
	}
	switch op.Verb = Verb(item.Get("op").Text()); op.Verb {
	case Add, Replace, Test:
		if op.Value = item.Get("value"); op.Value == nil {
			err = errors.New(`"value" is missing`)
		}
	case Move, Copy:
		op.From, err = pointer("from")
	case Remove:
	default:
		err = errors.New(`"op" is not add, remove, replace, move, copy or test`)
	}
	return op, err
}

// FromMergePatch returns the operations that a JSON Merge Patch (RFC 7386)
// performs on doc.
func FromMergePatch(doc, merge *Node) Patch {
	var patch Patch
	var walk func(path Path, target, merge *Node)
	walk = func(path Path, target, merge *Node) {
		if merge.Kind() != Object {
			patch = append(patch, Op{Verb: Add, Path: path, Value: merge})
			return
		}
		if target.Kind() != Object {
			target = NewObject()
			patch = append(patch, Op{Verb: Add, Path: path, Value: target})
		}
		for name, value := range merge.Members() {
			if value.Exists() {
				walk(path.Child(name), target.Get(name), value)
			} else if target.Get(name) != nil {
				patch = append(patch, Op{Verb: Remove, Path: path.Child(name)})
			}
		}
	}
	walk(Path{}, doc, merge)
	return patch
}

// JSON returns the patch as text.
func (p Patch) JSON() string {
	var out strings.Builder
	out.WriteByte('[')
	for i, op := range p {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(`{"op":"` + string(op.Verb) + `","path":` + quote(op.Path.String()))
		if op.From != nil {
			out.WriteString(`,"from":` + quote(op.From.String()))
		}
		if op.Value != nil {
			out.WriteString(`,"value":`)
			op.Value.write(&out)
		}
		out.WriteByte('}')
	}
	out.WriteByte(']')
	return out.String()
}

// Apply returns a patched copy of doc.
func (p Patch) Apply(doc *Node) (*Node, error) {
	doc = doc.Clone()
	copied := 0
	for i, op := range p {
		if source := doc.Get(op.From...); op.Verb == Copy && source != nil {
			if copied += source.Size(); copied > maxCopied {
				return nil, fmt.Errorf("operation %d: the patch copies more than %d MiB", i, maxCopied>>20)
			}
		}
		if err := op.apply(doc); err != nil {
			return nil, fmt.Errorf("operation %d (%s %q): %w", i, op.Verb, op.Path, err)
		}
	}
	return doc, nil
}

func (op Op) apply(doc *Node) error {
	if op.Verb == Add {
		return add(doc, op.Path, op.Value)
	}
	if op.Verb == Move || op.Verb == Copy {
		return op.transfer(doc)
	}
	target := doc.Get(op.Path...)
	switch {
	case target == nil:
		return errors.New("nothing is there")
	case op.Verb == Replace:
		return target.Set(op.Value)
	case op.Verb == Remove && !doc.Delete(op.Path...):
		return errors.New("the whole document cannot be removed")
	case op.Verb == Test && !Equal(target, op.Value):
		return errors.New("the value differs")
	}
	return nil
}

func (op Op) transfer(doc *Node) error {
	source := doc.Get(op.From...)
	if source == nil {
		return fmt.Errorf("nothing is at %q", op.From)
	}
	if op.Verb == Move {
		if len(op.Path) > len(op.From) && op.Path.Within(op.From) {
			return errors.New("a value cannot move into itself")
		}
		doc.Delete(op.From...)
	} else {
		source = Trust(source.JSON()) // folded, so that a copy costs only its bytes
	}
	return add(doc, op.Path, source)
}

func add(doc *Node, path Path, value *Node) error {
	if len(path) == 0 {
		return doc.Set(value)
	}
	parentPath, last := path[:len(path)-1], path[len(path)-1]
	parent := doc.Get(parentPath...)
	switch {
	case parent.Kind() == Object:
		return parent.Set(value, last)
	case parent.Kind() != Array:
		return fmt.Errorf("%q holds %s, not an object or a list", parentPath, parent.Kind())
	case last == "-" || last == strconv.Itoa(parent.Len()):
		parent.insert(parent.Len(), value)
	case parent.find(last) >= 0:
		parent.insert(parent.find(last), value)
	default:
		return errors.New("the list has no such index")
	}
	return nil
}
