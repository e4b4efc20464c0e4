package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/internal/expression"
	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
)

// celReasons are in order of precedence. Having none means Forbidden, except on
// an eviction.
var celReasons = [...]struct {
	name   string
	reason decider.Reason
}{{"Forbidden", decider.Forbidden}, {}, {"Invalid", decider.Invalid}, {"RetryLater", decider.RetryLater}}

type celParams struct {
	Validations []celValidation `json:"validations"`
	// ExistingViolations is Allow (the default) or Deny.
	ExistingViolations string `json:"existingViolations"`
}

type celValidation struct {
	Expression        string `json:"expression"`
	Message           string `json:"message"`
	MessageExpression string `json:"messageExpression"`
	Reason            string `json:"reason"`

	condition *expression.Condition
	message   *expression.Message
	rank      int // in celReasons
}

func (p *celParams) Validate() error {
	if len(p.Validations) == 0 {
		return errors.New("validations: list at least one expression")
	}
	if !slices.Contains([]string{"", "Allow", "Deny"}, p.ExistingViolations) {
		return fmt.Errorf("existingViolations: %q is not Allow or Deny", p.ExistingViolations)
	}
	for i := range p.Validations {
		if err := p.Validations[i].compile(); err != nil {
			return fmt.Errorf("validations[%d].%w", i, err)
		}
	}
	return nil
}

func (v *celValidation) compile() (err error) {
	if v.condition, err = expression.CompileCondition(v.Expression); err != nil {
		return fmt.Errorf("expression: %w", err)
	}
	if v.MessageExpression != "" {
		if v.message, err = expression.CompileMessage(v.MessageExpression); err != nil {
			return fmt.Errorf("messageExpression: %w", err)
		}
	}
	for rank, known := range celReasons {
		if known.name == v.Reason {
			v.rank = rank
			return nil
		}
	}
	return fmt.Errorf("reason: %q is not Forbidden, Invalid or RetryLater", v.Reason)
}

// explain falls back as a ValidatingAdmissionPolicy does.
func (v *celValidation) explain(ctx context.Context, evaluation *expression.Evaluation) string {
	if v.message != nil {
		text, err := evaluation.Text(ctx, v.message)
		text = strings.TrimSpace(text)
		if err == nil && text != "" && len(text) <= celconfig.MaxEvaluatedMessageExpressionSizeBytes && !strings.Contains(text, "\n") {
			return text
		}
	}
	return cmp.Or(strings.TrimSpace(v.Message), "failed expression: "+strings.TrimSpace(v.Expression))
}

// validateCEL denies a request for which any validation is false.
func validateCEL(ctx context.Context, req *decider.Request, params celParams) decider.Result {
	if deadline, ok := ctx.Deadline(); ok {
		// A denial has to arrive while the gateway still waits for it.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/5*4)
		defer cancel()
	}
	evaluation := expression.NewEvaluation(req.Proto())
	tolerant := params.ExistingViolations != "Deny" && req.Operation == decider.Update
	var unmet, existing []*celValidation
	var failures []error
	for i := range params.Validations {
		v := &params.Validations[i]
		switch holds, err := evaluation.Holds(ctx, v.condition); {
		case holds:
		case tolerant && !expression.BlamesSize(err) && !req.ScalesUp() && evaluation.IsExistingViolation(ctx, v.condition):
			existing = append(existing, v)
		case err != nil:
			failures = append(failures, validationFailure(i, err))
		default:
			unmet = append(unmet, v)
		}
	}

	// Messages come last, so that they take no budget from a validation.
	var messages []string
	rank := len(celReasons) - 1
	for _, v := range unmet {
		messages, rank = append(messages, v.explain(ctx, evaluation)), min(rank, v.rank)
	}
	for _, v := range existing {
		req.Warn(kube.ExistingViolation + v.explain(ctx, evaluation))
	}
	if i := slices.IndexFunc(failures, expression.BlamesSize); i >= 0 {
		if messages = append(messages, failures[i].Error()); errors.Is(failures[i], expression.ErrTooCostly) {
			rank = min(rank, 1)
		}
	}
	switch {
	case len(messages) > 0:
		for _, failure := range slices.DeleteFunc(failures, expression.BlamesSize) {
			req.Warn(failure.Error())
		}
		return decider.Deny(strings.Join(messages, "; ")).WithReason(celReasons[rank].reason)
	case len(failures) > 0:
		return decider.Fail(errors.Join(failures...))
	}
	return decider.Allow()
}

// DenyExistingViolations returns a handler's valid params with Deny as the default of
// existingViolations, if they have that field.
func DenyExistingViolations(handler, params string) string {
	object := jsondoc.Trust(params)
	if handler != "cel" || object.Get("existingViolations").Text() != "" || object.Set(jsondoc.NewString("Deny"), "existingViolations") != nil {
		return params
	}
	return object.JSON()
}

// validationFailure includes the detail, because the gateway shows a decider's
// error to the client and logs only its code.
func validationFailure(index int, err error) error {
	if failure, ok := errors.AsType[*expression.Error](err); ok && failure.Detail != "" {
		return fmt.Errorf("validations[%d]: %w: %s", index, err, failure.Detail)
	}
	return fmt.Errorf("validations[%d]: %w", index, err)
}
