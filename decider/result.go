package decider

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"

	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// Result is a handler's answer: [Allow], [Deny] or [Fail]. The zero Result is a
// failure.
type Result struct {
	allowed, denied bool
	message         string
	violations      []Violation
	reason          Reason
	err             error
}

// Violation is one field's fault. [Value.Violation] fills in the field.
type Violation struct {
	// Field is a path such as "spec.containers[0].image".
	Field   string
	Message string
}

// Reason picks a denial's HTTP status. Without one, a denied eviction is
// RetryLater and anything else is Forbidden.
type Reason = posternv1.Reason

// The reasons.
const (
	Forbidden  = posternv1.Reason_REASON_FORBIDDEN   // 403: kubectl drain gives up
	Invalid    = posternv1.Reason_REASON_INVALID     // 422: the object is wrong
	RetryLater = posternv1.Reason_REASON_RETRY_LATER // 429: kubectl drain waits
)

// Allow lets the request pass, with the edits made to its object.
func Allow() Result { return Result{allowed: true} }

// Deny refuses the request. The message is for the person who made it.
func Deny(message string, violations ...Violation) Result {
	return Result{denied: true, message: message, violations: violations}
}

// Denyf is Deny with a formatted message.
func Denyf(format string, args ...any) Result { return Deny(fmt.Sprintf(format, args...)) }

// Fail says that no decision could be made: the Decider's failurePolicy says
// what follows. The gateway logs the error, so keep object contents out of it.
func Fail(err error) Result { return Result{err: err} }

// WithReason returns the denial with a reason.
func (r Result) WithReason(reason Reason) Result {
	r.reason = reason
	return r
}

func (r *Request) respond(result Result) (*posternv1.DecisionResponse, error) {
	response := new(posternv1.DecisionResponse)
	switch {
	case r.inputErr != nil:
		return nil, r.inputErr
	case result.denied:
		// A failure in its place could be let through by failurePolicy.
		if r.editErr != nil {
			r.Warn(r.editErr.Error())
		}
		response.Verdict = &posternv1.DecisionResponse_Deny{Deny: result.denial()}
	case !result.allowed:
		return nil, result.failure(r.editErr)
	case r.editErr != nil:
		return nil, &failure{codes.Internal, r.editErr}
	default:
		if err := r.allow(response); err != nil {
			return nil, err
		}
	}
	response.Warnings, response.AuditAnnotations = r.warnings, r.audit
	return response, nil
}

func (r *Request) allow(response *posternv1.DecisionResponse) error {
	switch patch := r.object.patch(); {
	case len(patch) == 0:
	case r.Operation == Delete:
		r.Warn("edits were dropped: the object is being deleted")
	case r.message.GetPhase() == posternv1.Phase_PHASE_VALIDATE:
		return failf(codes.FailedPrecondition, "the handler edited the object, so its Decider needs phase: Mutate")
	default:
		format := &posternv1.Patch_JsonPatch{JsonPatch: patch.JSON()}
		response.Verdict = &posternv1.DecisionResponse_Patch{Patch: &posternv1.Patch{Format: format}}
		return nil
	}
	response.Verdict = &posternv1.DecisionResponse_Allow{Allow: &posternv1.Allow{}}
	return nil
}

func (r Result) denial() *posternv1.Deny {
	deny := &posternv1.Deny{Message: validText(r.message), Reason: r.reason}
	for _, v := range r.violations {
		deny.Violations = append(deny.Violations, &posternv1.Violation{Field: validText(v.Field), Message: validText(v.Message)})
	}
	return deny
}

// failure never passes on a gRPC code found in the handler's error: one from
// its own backend would tell the gateway "too large" or "try again".
func (r Result) failure(editErr error) error {
	switch err := errors.Join(r.err, editErr); {
	case err == nil:
		return failf(codes.Internal, "the handler gave no verdict: return Allow, Deny, or Fail with an error")
	case errors.Is(err, context.DeadlineExceeded):
		return &failure{codes.DeadlineExceeded, err}
	default:
		return &failure{codes.Internal, err}
	}
}
