package expression

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// ErrTooCostly says that a request is too large for an expression. Whoever sends
// the request chooses its size, so this must not count as a failure that a
// failure policy could let through.
var ErrTooCostly = errors.New("the request is too large to evaluate within CEL's cost limit")

// heavyCost is a few milliseconds of work. An evaluation that runs out of time
// after less was held up by something other than the request's size.
const heavyCost = celconfig.PerCallLimit / 100

// Error is the failure of an expression. Its text is safe to log.
type Error struct {
	cause error
	// Detail is CEL's own account, if that says more. It may quote the client's
	// object, so it is for the client alone. It never quotes a parent.
	Detail string
}

func (e *Error) Error() string { return e.cause.Error() }
func (e *Error) Unwrap() error { return e.cause }

// Evaluation runs expressions on one request, one at a time. They share a cost
// budget, and what has been decoded so far.
type Evaluation struct {
	variables     variables
	budget, spent uint64
}

// NewEvaluation has the budget of a ValidatingAdmissionPolicy. The request's
// objects must be valid JSON.
func NewEvaluation(request *posternv1.DecisionRequest) *Evaluation {
	return &Evaluation{variables: variables{message: request}, budget: celconfig.RuntimeCELCostBudget}
}

// Match evaluates match conditions as the API server does: a false one wins over
// any error. It returns the index of the condition that is false or has failed,
// or -1 if all are true. The error is an [*Error], and ErrTooCostly outranks others.
func Match(ctx context.Context, conditions []*Condition, request *posternv1.DecisionRequest) (unmet int, err error) {
	if len(conditions) == 0 {
		return -1, nil
	}
	e := NewEvaluation(request)
	e.budget, unmet = celconfig.RuntimeCELCostBudgetMatchConditions, -1
	for i, condition := range conditions {
		switch holds, failure := e.Holds(ctx, condition); {
		case failure == nil && !holds:
			return i, nil
		case failure != nil && (err == nil || errors.Is(failure, ErrTooCostly) && !errors.Is(err, ErrTooCostly)):
			unmet, err = i, failure
		}
	}
	return unmet, err
}

// Holds evaluates a condition. The error is an [*Error].
func (e *Evaluation) Holds(ctx context.Context, condition *Condition) (bool, error) {
	holds, err := evaluate[types.Bool](ctx, e, &condition.program)
	return bool(holds), err
}

// Text evaluates a message. The error is an [*Error].
func (e *Evaluation) Text(ctx context.Context, message *Message) (string, error) {
	text, err := evaluate[types.String](ctx, e, &message.program)
	return string(text), err
}

func evaluate[T ref.Val](ctx context.Context, e *Evaluation, p *program) (result T, _ error) {
	if e.spent > e.budget {
		return result, &Error{cause: ErrTooCostly}
	}
	value, details, err := p.plan.ContextEval(ctx, &e.variables)
	if actual := details.ActualCost(); actual != nil {
		e.spent += min(*actual, e.budget+1)
	}

	if err == nil && e.spent <= e.budget {
		if result, ok := value.(T); ok {
			return result, nil
		}
		return result, &Error{cause: fmt.Errorf("it gave %s, not a %s", value.Type().TypeName(), result.Type().TypeName())}
	}
	cancelled, _ := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case e.spent > e.budget, cancelled.Cause == interpreter.CostLimitExceeded:
		return result, &Error{cause: ErrTooCostly}
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && e.spent >= heavyCost:
		return result, &Error{cause: ErrTooCostly}
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return result, &Error{cause: ctx.Err()}
	}
	return result, e.describe(p, err)
}

// describe keeps CEL's words out of logs, unless they cannot be an object's.
func (e *Evaluation) describe(p *program, err error) *Error {
	text := err.Error()
	if key, ok := strings.CutPrefix(text, "no such key: "); ok && strings.Contains(p.source, key) ||
		slices.Contains([]string{"no such overload", "division by zero", "modulus by zero", "integer overflow"}, text) {
		return &Error{cause: errors.New(text)}
	}
	if p.readsParent || e.variables.message.GetVia() != nil {
		text = "" // anyone can forge a review, and must not learn of a parent by it
	}
	return &Error{errors.New("it could not be evaluated"), text}
}
