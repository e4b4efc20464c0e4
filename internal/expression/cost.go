package expression

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// longestUsualPattern is more than people write by hand.
const longestUsualPattern = 2 << 10

// linearPatterns charges a regular expression for the text alone. Kubernetes multiplies that by
// the pattern's length, so that a modest one puts an ordinary ConfigMap past the limit.
func linearPatterns() cel.ProgramOption {
	cost := func(args []ref.Val, _ ref.Val) *uint64 {
		text, _ := args[0].(types.String)
		if pattern, _ := args[1].(types.String); len(pattern) > longestUsualPattern {
			return nil
		}
		return new(uint64(1 + len(text)/10))
	}
	var options []interpreter.CostTrackerOption
	for _, id := range []string{overloads.Matches, overloads.MatchesString, "string_find_string", "string_find_all_string", "string_find_all_string_int"} {
		options = append(options, interpreter.OverloadCostTracker(id, cost))
	}
	return cel.CostTrackerOptions(options...)
}

// isCostly reports whether Kubernetes charges an expression the product of two sizes, of
// which the object chooses one.
func isCostly(checked *cel.Ast, fields []field) bool {
	mayBeLarge := func(f field) bool {
		return !slices.ContainsFunc([]jsondoc.Path{{"metadata", "name"}, {"metadata", "namespace"}, {"metadata", "labels"}}, f.path.Within) && len(f.path) > 0
	}
	multiplies := func(e ast.NavigableExpr) bool {
		if e.Kind() == ast.ComprehensionKind {
			return len(ast.MatchDescendants(e.Children()[3], ast.KindMatcher(ast.ComprehensionKind))) > 0
		}
		name := e.AsCall().FunctionName()
		return name == "matches" || name == "find" || name == "findAll" || name == "distinct" || strings.HasPrefix(name, "sets.")
	}
	return slices.ContainsFunc(fields, mayBeLarge) && len(descendants(checked, multiplies)) > 0
}
