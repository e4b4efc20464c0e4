package expression

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// eachChild is a step to every item or member. No name in JSON is invalid UTF-8.
const eachChild = "\xff"

// field is a place in the object that an expression may read.
type field struct {
	path jsondoc.Path
	// same reports whether the expression cannot tell two values there apart.
	same func(a, b *jsondoc.Node) bool
}

func sameKind(a, b *jsondoc.Node) bool { return a.Kind() == b.Kind() }

func sameIfList(a, b *jsondoc.Node) bool {
	return a.Kind() != jsondoc.Array && b.Kind() != jsondoc.Array || jsondoc.Equal(a, b)
}

func (f field) sameIn(a, b *jsondoc.Node) bool {
	loop := slices.Index(f.path, eachChild)
	if loop < 0 {
		return f.same(a.Get(f.path...), b.Get(f.path...))
	}
	a, b = a.Get(f.path[:loop]...), b.Get(f.path[:loop]...)
	inner, same := field{f.path[loop+1:], f.same}, a.Len() == b.Len()
	for name, member := range a.Members() {
		same = same && b.Get(name) != nil && inner.sameIn(member, b.Get(name))
	}
	for i, item := range a.Items() {
		same = same && inner.sameIn(item, b.Get(strconv.Itoa(i)))
	}
	return same
}

// fieldsOf lists all that an expression may read of either object. It does not go by what one
// evaluation reads: that stops at the first violation, and would overlook a second.
func fieldsOf(checked *cel.Ast) []field {
	var w fieldWalker
	w.use(ast.NavigateAST(checked.NativeRep()), scope{varObject: {{}}, varOldObject: {{}}})
	return w.fields
}

// scope has the places that each variable may stand for.
type scope map[string][]jsondoc.Path

type fieldWalker struct{ fields []field }

func (w *fieldWalker) add(paths []jsondoc.Path, same func(a, b *jsondoc.Node) bool) {
	for _, path := range paths {
		w.fields = append(w.fields, field{path, same})
	}
}

// use notes that the whole value of an expression matters.
func (w *fieldWalker) use(e ast.NavigableExpr, in scope) { w.add(w.places(e, in), jsondoc.Equal) }

// places returns where the value of an expression may come from, and notes what else it reads.
func (w *fieldWalker) places(e ast.NavigableExpr, in scope) []jsondoc.Path {
	parts := e.Children()
	switch e.Kind() {
	case ast.IdentKind:
		if e.AsIdent() == "."+varObject {
			return []jsondoc.Path{{}}
		}
		return in[e.AsIdent()]
	case ast.SelectKind:
		selected := below(w.places(parts[0], in), e.AsSelect().FieldName())
		if !e.AsSelect().IsTestOnly() {
			return selected
		}
		w.add(selected, sameKind)
		return nil
	case ast.ComprehensionKind:
		loop, items := e.AsComprehension(), below(w.places(parts[0], in), eachChild)
		w.add(items, sameKind)
		after := maps.Clone(in)
		after[loop.AccuVar()] = w.places(parts[1], in)
		body := maps.Clone(after)
		body[loop.IterVar()], body[loop.IterVar2()] = items, items
		w.use(parts[2], body)
		w.use(parts[3], body)
		return w.places(parts[4], after)
	case ast.CallKind:
		if places, known := w.call(e.AsCall().FunctionName(), parts, in); known {
			return places
		}
	}
	for _, part := range parts {
		w.use(part, in)
	}
	return nil
}

// call knows the functions that need less than the whole of their operands.
func (w *fieldWalker) call(name string, operands []ast.NavigableExpr, in scope) (_ []jsondoc.Path, known bool) {
	isNull := func(e ast.NavigableExpr) bool { return e.AsLiteral() == types.NullValue }
	switch name {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		w.use(operands[1], in)
		return below(w.places(operands[0], in), stepOf(operands[1])), true
	case operators.In:
		w.use(operands[0], in)
		container := w.places(operands[1], in)
		w.add(container, sameIfList)
		w.add(below(container, stepOf(operands[0])), sameKind)
		return nil, true
	case operators.Conditional:
		w.use(operands[0], in)
		return slices.Concat(w.places(operands[1], in), w.places(operands[2], in)), true
	case operators.Add, "orValue", "or", "value", "dyn":
		var all []jsondoc.Path
		for _, operand := range operands {
			all = append(all, w.places(operand, in)...)
		}
		return all, true
	case operators.Equals, operators.NotEquals, "hasValue":
		if name != "hasValue" && !slices.ContainsFunc(operands, isNull) {
			return nil, false
		}
		for _, operand := range operands {
			w.add(w.places(operand, in), sameKind)
		}
		return nil, true
	}
	return nil, false
}

func stepOf(key ast.NavigableExpr) string {
	if name, constant := key.AsLiteral().(types.String); constant {
		return string(name)
	}
	return eachChild
}

func below(paths []jsondoc.Path, step string) (children []jsondoc.Path) {
	for _, path := range paths {
		children = append(children, path.Child(step))
	}
	return children
}

// judgesTheChange reports whether an expression reads more than an object and where it is.
func judgesTheChange(checked *cel.Ast) bool {
	const aboutTheObject = "object namespaceObject request.operation request.name request.namespace request.kind request.resource"
	for input := range inputsOf(checked) {
		if !slices.Contains(strings.Fields(aboutTheObject), input) {
			return true
		}
	}
	return false
}
