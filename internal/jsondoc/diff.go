package jsondoc

import (
	"slices"
	"strconv"
	"strings"
)

// differences gathers what a comparison finds. Every path spells out its parents'
// names, so a small document could give an enormous list: a value with too much to
// report is reported as a whole instead.
type differences struct {
	ops    Patch
	weight int
}

const (
	// opWeight is what a difference weighs beside the names in its path.
	opWeight = 64
	// maxWeight is about ten thousand differences.
	maxWeight = 1 << 20
)

func (d *differences) add(verb Verb, path Path, value *Node) {
	d.ops, d.weight = append(d.ops, Op{Verb: verb, Path: slices.Clone(path), Value: value}), d.weight+opWeight
	for _, step := range path {
		d.weight += len(step) + 1
	}
}

// within runs a comparison of the children at path, which should stop once full says
// so. A parent may hold more than its children, so one that is cut short takes no
// more than itself with it.
func (d *differences) within(path Path, value *Node, compare func(full func() bool)) {
	before := *d
	full := func() bool {
		return d.weight-before.weight > maxWeight>>min(len(path), 4) && len(d.ops) > len(before.ops)+1
	}
	if compare(full); full() {
		*d = before
		d.add(Replace, path, value)
	}
}

// Changes lists the places where two documents differ, outside those to ignore.
// An object that comes or goes is listed member by member, so that a first label
// is a change to that label. Arrays are compared by position. A value with hundreds
// of changes may be listed in place of them.
func Changes(before, after *Node, ignore ...Path) []Path {
	var d differences
	d.changes(make(Path, 0, 8), before, after, ignore)
	var paths []Path
	for _, op := range d.ops {
		paths = append(paths, op.Path)
	}
	return paths
}

func (d *differences) changes(path Path, a, b *Node, ignore []Path) {
	if slices.ContainsFunc(ignore, path.Within) {
		return
	}
	if !a.Exists() && b.hasMembers() {
		a = NewObject()
	} else if !b.Exists() && a.hasMembers() {
		b = NewObject()
	}
	if !comparableInside(a, b, len(path)) {
		if !equal(a, b, len(path)) {
			d.add(Replace, path, nil)
		}
		return
	}
	d.within(path, nil, func(full func() bool) {
		pairUp(a.scratch(), b.scratch(), func(step string, x, y *Node) {
			if !full() {
				d.changes(append(path, step), x, y, ignore)
			}
		})
	})
}

func (n *Node) hasMembers() bool {
	if n.Kind() != Object || n.unfolded {
		return n.Kind() == Object && len(n.children) > 0
	}
	return strings.TrimSpace(n.text[1:])[0] != '}'
}

// Diff returns a small patch that turns before into after. It shares values with
// after, so use it before editing that further.
func Diff(before, after *Node) Patch {
	var d differences
	d.diff(make(Path, 0, 8), before, after)
	return d.ops
}

func (d *differences) diff(path Path, a, b *Node) {
	switch {
	case a == nil && b != nil:
		d.add(Add, path, b)
	case a != nil && b == nil:
		d.add(Remove, path, nil)
	case comparableInside(a, b, len(path)):
		d.within(path, b, func(full func() bool) {
			pairForPatch(a.scratch(), b.scratch(), len(path), func(step string, x, y *Node) {
				if !full() {
					d.diff(append(path, step), x, y)
				}
			})
		})
	case !equal(a, b, len(path)):
		d.add(Replace, path, b)
	}
}

// pairForPatch is pairUp in an order in which indexes stay valid. It sets the common
// tail of two arrays aside, so that one item put in or taken out is one operation.
func pairForPatch(before, after *Node, depth int, visit func(step string, x, y *Node)) {
	a, b := before.unfold(), after.unfold()
	if before.Kind() == Object || len(a) == len(b) {
		pairUp(before, after, visit)
		return
	}
	for len(a) > 0 && len(b) > 0 && equal(a[len(a)-1].value, b[len(b)-1].value, depth+1) {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	for i := range b {
		if x := valueAt(a, i); !sameText(x, b[i].value) {
			visit(strconv.Itoa(i), x, b[i].value)
		}
	}
	for i := len(a) - 1; i >= len(b); i-- {
		visit(strconv.Itoa(i), a[i].value, nil)
	}
}
