package trial

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/review"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// The verdicts of a report.
const (
	Allowed = "allowed"
	Denied  = "denied"
	Error   = "error"
)

// Effect is what a decision comes to, whatever the Decider's mode and failure policy.
type Effect string

// The effects.
const (
	Allow  Effect = "allow"
	Change Effect = "change"
	Deny   Effect = "deny"
	Fail   Effect = "error"
	Skip   Effect = "skip" // the Decider matched, and was not called
	None   Effect = "unmatched"
)

// EffectOf returns a decision's Effect.
func EffectOf(decision *pb.Decision) Effect {
	switch admit.Status(decision.GetOutcome()) {
	case admit.Allowed:
		return Allow
	case admit.Patched, admit.WouldPatch:
		return Change
	case admit.Denied, admit.WouldDeny:
		return Deny
	case admit.Exempted, admit.Skipped, admit.Dropped:
		return Skip
	case admit.Unmatched:
		return None
	}
	return Fail
}

// Outcomes lists what can become of a Decider that matches a request.
func Outcomes() []string {
	var names []string
	for _, status := range []admit.Status{
		admit.Allowed, admit.Patched, admit.Denied, admit.WouldPatch, admit.WouldDeny,
		admit.Exempted, admit.Skipped, admit.Dropped, admit.Gone, admit.Failed, admit.FailedOpen,
	} {
		names = append(names, string(status))
	}
	return names
}

// SubjectOf says who asks for what.
func SubjectOf(r *admit.Request) *pb.Subject {
	return &pb.Subject{
		Operation: r.Operation, Resource: r.Resource, Subresource: r.Subresource,
		Namespace: r.Namespace, Name: r.Name, User: r.User.GetName(),
	}
}

// DecisionOf reports a Result, and shares its messages.
func DecisionOf(result *admit.Result) *pb.Decision {
	decision := &pb.Decision{
		Decider: result.Decider.Name, Phase: result.Decider.ProtoPhase(), Outcome: string(result.Status),
		Why: strings.ToValidUTF8(result.Explanation(), "\uFFFD"), Request: result.Request, Response: result.Response,
	}
	if result.Request != nil {
		decision.Took = durationpb.New(result.Took)
	}
	return decision
}

func addPhase(report *pb.ReviewResponse, outcome *admit.Outcome) {
	report.Warnings = append(report.Warnings, review.Warnings(outcome)...)
	if outcome.Patch != "" {
		report.Patch, report.PatchedObject = outcome.Patch, outcome.Object.JSON()
	}
	if refusal := outcome.Refusal; refusal != nil {
		report.Code, report.Message = int32(refusal.Code), refusal.Message
		if report.GetVerdict() != Error {
			report.Verdict = Denied
		}
	}
	for _, result := range outcome.Results {
		decision := DecisionOf(result)
		report.Decisions = append(report.Decisions, decision)
		if EffectOf(decision) == Fail {
			report.Verdict = Error
			report.Message = cmp.Or(report.GetMessage(), decision.GetDecider()+" failed, though the API server would go on without it: "+decision.GetWhy())
		}
	}
}

func passOver(report *pb.ReviewResponse, deciders []*admit.Decider, why string) {
	for _, d := range deciders {
		report.Decisions = append(report.Decisions, DecisionOf(&admit.Result{Decider: d, Status: admit.Unmatched, Why: why}))
	}
}

// Abridge removes the object, the Deciders that did not match, and the messages of the others.
func Abridge(report *pb.ReviewResponse) {
	report.Object = ""
	report.Decisions = slices.DeleteFunc(report.Decisions, func(d *pb.Decision) bool { return EffectOf(d) == None })
	for _, decision := range report.GetDecisions() {
		decision.Request, decision.Response = nil, nil
	}
}
