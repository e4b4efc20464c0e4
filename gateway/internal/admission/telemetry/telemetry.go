// Package telemetry reports what the gateway does: metrics, log lines and traces.
// It reports who asked for what and how that ended. It never reports an object, a
// patch or a decider's words, which may quote either.
package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern-dev/postern/gateway/internal/admission/match"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
)

// Telemetry is where a gateway reports to.
type Telemetry struct {
	*metrics
	log          *slog.Logger
	tracer       trace.Tracer // nil unless an exporter is configured
	flushTracing func(context.Context) error
}

// New sets up tracing from the standard OTEL_ variables.
func New(ctx context.Context, log *slog.Logger, version string) (*Telemetry, error) {
	t := &Telemetry{metrics: newMetrics(), log: log}
	return t, t.startTracing(ctx, version)
}

// Reviewed reports one call of the webhook. It has an outcome or an error.
func (t *Telemetry) Reviewed(span trace.Span, phase string, outcome *pipeline.Outcome, err error, took time.Duration) {
	if phase != "validate" && phase != "mutate" {
		phase = "unknown" // the path is the caller's choice
	}
	verdict := "allowed"
	if err != nil {
		verdict = "rejected"
		t.log.Warn("review rejected", "phase", phase, "error", err)
		span.SetStatus(codes.Error, err.Error())
	} else if outcome.Refusal != nil {
		verdict = "denied"
	}
	t.reviews.WithLabelValues(phase, verdict).Inc()
	t.reviewSeconds.WithLabelValues(phase).Observe(took.Seconds())
	if span.IsRecording() {
		span.SetAttributes(attribute.String("postern.phase", phase), attribute.String("postern.outcome", verdict))
	}
}

// Panicked reports a fault in the gateway's own code.
func (t *Telemetry) Panicked(stack []byte) { t.log.Error("a review panicked", "stack", string(stack)) }

// Decided reports one decider's part in a review.
func (t *Telemetry) Decided(request *pipeline.Request, result *pipeline.Result) {
	if result.Status == pipeline.Unmatched {
		return
	}
	t.decisions.WithLabelValues(result.Decider.Name, string(result.Status)).Inc()
	if result.Request != nil {
		t.decisionSeconds.WithLabelValues(result.Decider.Name).Observe(result.Took.Seconds())
	}

	level := slog.LevelDebug
	switch result.Status {
	case pipeline.Denied, pipeline.WouldDeny, pipeline.WouldPatch:
		level = slog.LevelInfo
	case pipeline.Failed, pipeline.FailedOpen, pipeline.Recovery:
		level = slog.LevelWarn
	}
	if !t.log.Enabled(context.Background(), level) {
		return
	}
	const longest = 512
	attributes := []slog.Attr{
		slog.String("decider", result.Decider.Name),
		slog.String("outcome", string(result.Status)),
		slog.String("operation", match.OperationName(request.Operation)),
		slog.String("resource", pipeline.Printable(request.Describe(), longest)),
		slog.String("namespace", pipeline.Printable(request.Namespace, longest)),
		slog.String("name", pipeline.Printable(request.Name, longest)),
		slog.String("user", pipeline.Printable(request.User.GetName(), longest)),
		slog.String("uid", pipeline.Printable(request.UID, longest)),
		slog.Bool("dryRun", request.DryRun),
		slog.Float64("seconds", result.Took.Seconds()),
	}
	if result.Err != nil {
		attributes = append(attributes, slog.String("error", pipeline.Printable(result.Err.Error(), longest)))
	}
	if result.Status == pipeline.WouldPatch {
		attributes = append(attributes, slog.String("paths", pipeline.Printable(result.Why, 4*longest)))
	}
	t.log.LogAttrs(context.Background(), level, "decision", attributes...)
}
