// Package webhook is the HTTP edge: what the API server calls.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/register"
	"github.com/postern-dev/postern/gateway/internal/review"
	"github.com/postern-dev/postern/gateway/internal/telemetry"
	"github.com/postern-dev/postern/proto/wire"
)

// catchUp is how long a review waits for this replica to learn its path.
const catchUp = 500 * time.Millisecond

// Handler answers AdmissionReviews.
type Handler struct {
	pipeline  *admit.Pipeline
	paths     *register.Paths
	telemetry *telemetry.Telemetry
	bodies    *bodies
}

// NewHandler returns a Handler.
func NewHandler(pipeline *admit.Pipeline, paths *register.Paths, t *telemetry.Telemetry) *Handler {
	return &Handler{pipeline: pipeline, paths: paths, telemetry: t, bodies: newBodies()}
}

// rejection is an HTTP error: no verdict, so the webhook's failure policy applies.
type rejection struct {
	status int
	cause  string
}

func (r *rejection) Error() string { return r.cause }

func (h *Handler) serve(call *fasthttp.RequestCtx) {
	limited := wire.WithDeadline(context.Background(), call.Time().Add(timeAllowed(string(call.QueryArgs().Peek("timeout")))))
	defer limited.Release()
	header, path := &call.Request.Header, string(call.Path())
	ctx, span := h.telemetry.StartReview(limited, string(header.Peek("Traceparent")), string(header.Peek("Tracestate")))
	defer span.End()

	answer, outcome, err := h.answer(ctx, call, path)
	phase, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	h.telemetry.Reviewed(span, phase, outcome, err, time.Since(call.Time()))
	if err == nil {
		call.SetContentType("application/json")
		call.Response.SetBodyRaw(answer)
		return
	}
	rejected := &rejection{http.StatusBadRequest, "malformed AdmissionReview: " + err.Error()}
	errors.As(err, &rejected)
	call.SetStatusCode(rejected.status)
	call.SetBodyString(rejected.cause + "\n")
	if rejected.status == http.StatusServiceUnavailable {
		call.Response.Header.Set("Retry-After", "1") // the API server then tries again, until its timeout
	}
}

func (h *Handler) answer(ctx context.Context, call *fasthttp.RequestCtx, path string) (answer []byte, _ *admit.Outcome, err error) {
	defer func() {
		if recover() != nil { // its value may quote an object
			h.telemetry.Panicked(debug.Stack())
			err = &rejection{http.StatusInternalServerError, "the gateway failed on this review"}
		}
	}()
	if !call.IsPost() {
		call.Response.Header.Set("Allow", http.MethodPost)
		return nil, nil, &rejection{http.StatusMethodNotAllowed, "POST an AdmissionReview to /validate or /mutate"}
	}
	seating, err := h.seating(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	request, release, err := h.bodies.read(ctx, call)
	var outcome *admit.Outcome
	if limit, ok := errors.AsType[*review.LimitError](err); ok {
		request = limit.Start
		outcome, err = refuse(call, limit, seating)
	} else if err == nil {
		defer release()
		request.Filtered, request.TraceContext = seating.Registered, telemetry.TraceContext(ctx)
		outcome, err = h.pipeline.Admit(ctx, &request.Request, seating.Phase, seating.For(request.Resource.GetResource()))
	}
	if err != nil {
		return nil, nil, err
	}
	answer, err = request.Answer(outcome)
	return answer, outcome, err
}

// refuse answers a review that is past a limit. An HTTP error leaves it to the webhook's
// failure policy, which is right unless it would let the review past an enforcing decider.
func refuse(call *fasthttp.RequestCtx, limit *review.LimitError, seating *register.Seating) (*admit.Outcome, error) {
	failsOpen := func(seat admit.Seat) bool { return seat.Enforces() && !seat.FailsClosed() }
	if limit.Start == nil || !slices.ContainsFunc(seating.For(limit.Start.Resource.GetResource()), failsOpen) {
		return nil, &rejection{http.StatusRequestEntityTooLarge, limit.Error()}
	}
	// A sender that cannot finish would not read the answer. The read timeout bounds this.
	_, _ = io.Copy(io.Discard, call.RequestBodyStream())
	return &admit.Outcome{Refusal: &admit.Refusal{Code: admit.Forbidden, Message: limit.Error()}}, nil
}

// seating never takes an unknown path for one without deciders: it may belong to a
// Decider that this replica has not heard of yet.
func (h *Handler) seating(ctx context.Context, path string) (*register.Seating, error) {
	if seating := h.paths.Find(path); seating != nil {
		return seating, nil
	}
	if !register.MayBeRegistered(path) {
		return nil, &rejection{http.StatusNotFound, "no such path: POST to /validate or /mutate"}
	}
	ctx, cancel := context.WithTimeout(ctx, catchUp)
	defer cancel()
	if seating := h.paths.Await(ctx, path); seating != nil {
		return seating, nil
	}
	return nil, &rejection{http.StatusServiceUnavailable, fmt.Sprintf("no Decider that this replica knows is registered at %s", path)}
}

// timeAllowed is how long the gateway may take and still be heard. The API server
// rounds the time that it has left up to whole seconds.
func timeAllowed(parameter string) time.Duration {
	const rounding, transit, usual, longest = time.Second, 100 * time.Millisecond, 10 * time.Second, 30 * time.Second
	timeout, err := time.ParseDuration(parameter)
	if err != nil || timeout <= 0 {
		timeout = usual
	}
	timeout = min(timeout, longest)
	return max(timeout-rounding-transit, timeout*2/5)
}
