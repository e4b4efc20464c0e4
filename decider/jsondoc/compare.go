package jsondoc

import (
	"math/big"
	"slices"
	"strconv"
)

// maxDepth is how far comparisons unfold. Each level rescans its text, so a
// limit keeps the cost linear. Deeper values are compared whole, as text.
const maxDepth = 64

// Equal reports whether two values mean the same, however they are spelled.
func Equal(a, b *Node) bool { return equal(a, b, 0) }

func equal(a, b *Node, depth int) bool {
	switch {
	case a.Kind() != b.Kind():
		return false
	case a == nil || sameText(a, b):
		return true
	case a.Kind() == String:
		return a.Text() == b.Text()
	case a.Kind() == Number:
		return sameNumber(a.text, b.text)
	case !comparableInside(a, b, depth):
		return a.JSON() == b.JSON()
	}
	same := a.Len() == b.Len()
	if same {
		pairUp(a, b, func(_ string, x, y *Node) { same = same && equal(x, y, depth+1) })
	}
	return same
}

func sameText(a, b *Node) bool {
	return a != nil && b != nil && !a.unfolded && !b.unfolded && a.text == b.text
}

func sameNumber(a, b string) bool {
	const precision = 512 // bits: far beyond any number that Kubernetes keeps
	x, _, errX := big.ParseFloat(a, 10, precision, big.ToNearestEven)
	y, _, errY := big.ParseFloat(b, 10, precision, big.ToNearestEven)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}

// comparableInside reports whether a and b are compared child by child.
func comparableInside(a, b *Node, depth int) bool {
	return a.Kind() == b.Kind() && a.Kind() >= Array && depth < maxDepth
}

// pairUp visits the children of two objects by name, or of two arrays by
// position, except those with the same text. A child that one side lacks is nil.
func pairUp(a, b *Node, visit func(step string, x, y *Node)) {
	left, right := a.unfold(), b.unfold()
	if a.Kind() == Array {
		for i := range max(len(left), len(right)) {
			if x, y := valueAt(left, i), valueAt(right, i); !sameText(x, y) {
				visit(strconv.Itoa(i), x, y)
			}
		}
		return
	}
	// Two versions of an object mostly keep their members in one order.
	for len(left) > 0 && len(right) > 0 && left[0].name == right[0].name {
		if !sameText(left[0].value, right[0].value) {
			visit(left[0].name, left[0].value, right[0].value)
		}
		left, right = left[1:], right[1:]
	}
	unpaired := make(map[string]*Node, len(right))
	for _, c := range right {
		unpaired[c.name] = c.value
	}
	for _, c := range left {
		if other := unpaired[c.name]; !sameText(c.value, other) {
			visit(c.name, c.value, other)
		}
		delete(unpaired, c.name)
	}
	for _, c := range right {
		if unpaired[c.name] == c.value {
			visit(c.name, nil, c.value)
		}
	}
}

func valueAt(children []child, i int) *Node {
	if i < len(children) {
		return children[i].value
	}
	return nil
}

// Changes lists the places where two documents differ, outside those to ignore.
// An object that comes or goes is listed member by member, so that a first label
// is a change to that label. Arrays are compared by position.
func Changes(before, after *Node, ignore ...Path) []Path {
	var changes []Path
	var walk func(path Path, a, b *Node)
	walk = func(path Path, a, b *Node) {
		if slices.ContainsFunc(ignore, path.Within) {
			return
		}
		if !a.Exists() && b.Kind() == Object && b.Len() > 0 {
			a = NewObject()
		} else if !b.Exists() && a.Kind() == Object && a.Len() > 0 {
			b = NewObject()
		}
		if comparableInside(a, b, len(path)) {
			pairUp(a, b, func(step string, x, y *Node) { walk(append(path, step), x, y) })
		} else if !equal(a, b, len(path)) {
			changes = append(changes, slices.Clone(path))
		}
	}
	walk(make(Path, 0, 8), before, after)
	return changes
}

// Diff returns a small patch that turns before into after. It shares values with
// after, so use it before editing that further.
func Diff(before, after *Node) Patch {
	var patch Patch
	patch.diff(make(Path, 0, 8), before, after)
	return patch
}

func (p *Patch) diff(path Path, a, b *Node) {
	emit := func(verb Verb) { *p = append(*p, Op{Verb: verb, Path: slices.Clone(path), Value: b}) }
	switch {
	case a == nil && b != nil:
		emit(Add)
	case a != nil && b == nil:
		emit(Remove)
	case !comparableInside(a, b, len(path)):
		if !equal(a, b, len(path)) {
			emit(Replace)
		}
	case a.Kind() == Array && a.Len() != b.Len():
		p.diffResized(path, a.children, b.children)
	default:
		pairUp(a, b, func(step string, x, y *Node) { p.diff(append(path, step), x, y) })
	}
}

// diffResized sets a common tail aside, so that one item put in or taken out
// anywhere is one operation.
func (p *Patch) diffResized(path Path, a, b []child) {
	for len(a) > 0 && len(b) > 0 && equal(a[len(a)-1].value, b[len(b)-1].value, len(path)+1) {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	for i := range b {
		if x := valueAt(a, i); !sameText(x, b[i].value) {
			p.diff(append(path, strconv.Itoa(i)), x, b[i].value)
		}
	}
	for i := len(a) - 1; i >= len(b); i-- {
		p.diff(append(path, strconv.Itoa(i)), a[i].value, nil)
	}
}
