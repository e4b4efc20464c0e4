package match

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/internal/expression"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Conditions are a Decider's matchConditions, compiled.
type Conditions struct {
	written  []v1alpha1.MatchCondition
	compiled []*expression.Condition
	// Portable is set if an API server could evaluate them all.
	Portable bool
	// JudgeTheChange is set if one looks at who asks, or at what the request changes.
	JudgeTheChange bool
}

func compileConditions(written []v1alpha1.MatchCondition) (*Conditions, error) {
	if len(written) == 0 {
		return nil, nil
	}
	c := &Conditions{written: written}
	for i, condition := range written {
		compiled, err := expression.CompileCondition(condition.Expression)
		if err != nil {
			return nil, fmt.Errorf("spec.matchConditions[%d].expression: %w", i, err)
		}
		c.compiled = append(c.compiled, compiled)
	}
	c.Portable = !slices.ContainsFunc(c.compiled, func(condition *expression.Condition) bool { return !condition.Portable() })
	c.JudgeTheChange = slices.ContainsFunc(c.compiled, (*expression.Condition).JudgesTheChange)
	return c, nil
}

// All ranges over the conditions, as written and as compiled.
func (c *Conditions) All() iter.Seq2[v1alpha1.MatchCondition, *expression.Condition] {
	return func(yield func(v1alpha1.MatchCondition, *expression.Condition) bool) {
		for i := range c.written {
			if !yield(c.written[i], c.compiled[i]) {
				return
			}
		}
	}
}

// Unmet returns the name of a false condition, or "" if the request matches. So
// does one that is too large to evaluate: padding must not hide it from a decider.
func (c *Conditions) Unmet(ctx context.Context, request *pb.DecisionRequest) (string, error) {
	i, err := expression.Match(ctx, c.compiled, request)
	switch {
	case i < 0 || expression.BlamesSize(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("match condition %q: %w", c.written[i].Name, err)
	}
	return c.written[i].Name, nil
}
