package jsondoc

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Values that lie deeper, or have more children, are compared whole, as text. Each
// level rescans its text, and a child takes far more memory than its text may.
const (
	maxDepth = 64
	maxWidth = 50_000
)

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
	a, b = a.scratch(), b.scratch()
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
	return a.Kind() == b.Kind() && a.Kind() >= Array && depth < maxDepth && !a.tooWide(b) && !b.tooWide(a)
}

// tooWide is false if an edit or a reader has already paid for unfolding the other.
func (n *Node) tooWide(other *Node) bool {
	if n.unfolded || len(other.children) > maxWidth || len(n.text) < 2*maxWidth || strings.Count(n.text, ",") < maxWidth {
		return false
	}
	width := 0
	gjson.Result{Type: gjson.JSON, Raw: n.text}.ForEach(func(_, _ gjson.Result) bool { width++; return width <= maxWidth })
	return width > maxWidth
}

// scratch returns a value that can be unfolded without the document keeping that.
func (n *Node) scratch() *Node {
	if n == nil || n.unfolded {
		return n
	}
	return &Node{text: n.text}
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
