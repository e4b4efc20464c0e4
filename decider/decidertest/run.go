// Package decidertest runs handlers in unit tests, with no server and no cluster.
//
//	out := decidertest.Run(t, handler, decidertest.Scale(deployment, 9).WithParams("max: 8"))
//	if out.Allowed {
//		t.Error("nine replicas were allowed")
//	}
package decidertest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/internal/jsondoc"
	posternv1 "github.com/postern-dev/postern/proto/postern/v1"
)

// Outcome is what a handler answered.
type Outcome struct {
	// Allowed is true with or without a patch, and false for a denial.
	Allowed bool
	// Message, Violations and Reason are a denial's.
	Message    string
	Violations []decider.Violation
	Reason     decider.Reason
	// Patch is the JSON Patch, and "" if nothing was changed.
	Patch string
	// Object is the request's object after the patch. It is nil on Delete.
	Object           *jsondoc.Node
	Warnings         []string
	AuditAnnotations map[string]string
}

// String gives the verdict in a line: "allowed", "patched: PATCH", or
// "denied: MESSAGE; FIELD: MESSAGE".
func (o Outcome) String() string {
	if o.Patch != "" {
		return "patched: " + o.Patch
	}
	if o.Allowed {
		return "allowed"
	}
	parts := []string{"denied: " + o.Message}
	for _, v := range o.Violations {
		parts = append(parts, strings.TrimPrefix(v.Field+": "+v.Message, ": "))
	}
	return strings.Join(parts, "; ")
}

// Run asks a handler, through the code that a server runs. A failure, be it from
// bad params, Fail, a bad edit or a panic, ends the test.
func Run(t testing.TB, handler decider.Handler, req Request) Outcome {
	t.Helper()
	outcome, err := Try(t.Context(), handler, req)
	if fault, ok := errors.AsType[*decider.PanicError](err); ok {
		t.Fatalf("the handler panicked: %v\n%s", fault.Value, fault.Stack)
	} else if err != nil {
		t.Fatalf("no verdict: %v", err)
	}
	return outcome
}

// Try is [Run] that returns a failure.
func Try(ctx context.Context, handler decider.Handler, req Request) (Outcome, error) {
	message, err := req.Proto()
	if err != nil {
		return Outcome{}, fmt.Errorf("bad test request: %w", err)
	}
	return decide(ctx, handler, message)
}

// Idempotent is [Run] for a mutator. It also fails the test unless the handler
// allows its own output unchanged, as it must for a restored or reinvoked object.
func Idempotent(t testing.TB, handler decider.Handler, req Request) Outcome {
	t.Helper()
	first := Run(t, handler, req)
	if !first.Allowed {
		t.Fatalf("the mutator did not allow the request: %v", first)
	}
	if req.onSubresource {
		via := *req.via
		via.object, req.via = first.Object.JSON(), &via
	} else {
		req.object = first.Object.JSON()
	}
	if second := Run(t, handler, req); !second.Allowed || second.Patch != "" {
		t.Fatalf("the mutator is not idempotent: its own output is %v", second)
	}
	return first
}

func decide(ctx context.Context, handler decider.Handler, message *posternv1.DecisionRequest) (Outcome, error) {
	response, err := decider.Handlers{"test": handler}.Decide(ctx, message)
	if err != nil {
		return Outcome{}, err
	}
	deny := response.GetDeny()
	outcome := Outcome{
		Allowed: deny == nil, Message: deny.GetMessage(), Reason: deny.GetReason(),
		Patch: response.GetPatch().GetJsonPatch(), Object: jsondoc.Trust(message.GetObject()),
		Warnings: response.GetWarnings(), AuditAnnotations: response.GetAuditAnnotations(),
	}
	for _, v := range deny.GetViolations() {
		outcome.Violations = append(outcome.Violations, decider.Violation{Field: v.GetField(), Message: v.GetMessage()})
	}
	if outcome.Patch == "" {
		return outcome, nil
	}
	patch, err := jsondoc.ParsePatch(outcome.Patch)
	if err == nil {
		outcome.Object, err = patch.Apply(outcome.Object)
	}
	return outcome, err
}
