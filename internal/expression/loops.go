package expression

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// freeOverload names a step that adds nothing to an expression's cost.
const freeOverload = "postern_next_iteration"

// linearLoops keeps the time of a loop proportional to its cost.
//
// cel-go's cost tracker leaves two values on its stack in each iteration, and
// searches the whole stack for each variable, so that a long list runs out of
// time well before the cost limit. The tracker unwinds to the arguments of a call.
// Presenting a loop's condition as a call on its own previous value therefore
// clears what the previous iteration left.
func linearLoops(checked *cel.Ast) []cel.ProgramOption {
	conditions := map[int64]bool{}
	for _, loop := range descendants(checked, ast.KindMatcher(ast.ComprehensionKind)) {
		conditions[loop.AsComprehension().LoopCondition().ID()] = true
	}
	decorate := func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if !conditions[step.ID()] {
			return step, nil
		}
		self := []interpreter.InterpretableV2{step}
		switch step := step.(type) {
		case interpreter.InterpretableCall:
			return &loopCondition{step, step.OverloadID(), append(self, step.Args()...)}, nil
		case interpreter.InterpretableConst:
			return &loopCondition{step, freeOverload, self}, nil
		}
		return step, nil
	}
	free := func([]ref.Val, ref.Val) *uint64 { return new(uint64) }
	return []cel.ProgramOption{cel.CustomDecoratorV2(decorate), cel.CostTrackerOptions(interpreter.OverloadCostTracker(freeOverload, free))}
}

type loopCondition struct {
	interpreter.InterpretableV2
	overload string
	args     []interpreter.InterpretableV2
}

func (c *loopCondition) Function() string                    { return c.overload }
func (c *loopCondition) OverloadID() string                  { return c.overload }
func (c *loopCondition) Args() []interpreter.InterpretableV2 { return c.args }
