// Package webhook is the HTTP edge: what the API server calls.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/register"
	"github.com/postern-dev/postern/gateway/internal/review"
	"github.com/postern-dev/postern/gateway/internal/telemetry"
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

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	ctx, cancel := context.WithDeadline(r.Context(), start.Add(timeAllowed(r)))
	defer cancel()
	ctx, span := h.telemetry.StartReview(ctx, r.Header)
	defer span.End()

	answer, outcome, err := h.answer(ctx, w, r)
	phase, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	h.telemetry.Reviewed(span, phase, outcome, err, time.Since(start))
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer) // a client that has gone needs no answer
		return
	}
	rejected := &rejection{http.StatusBadRequest, "malformed AdmissionReview: " + err.Error()}
	if errors.As(err, &rejected); rejected.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1") // the API server then tries again, until its timeout
	}
	http.Error(w, rejected.cause, rejected.status)
}

func (h *Handler) answer(ctx context.Context, w http.ResponseWriter, r *http.Request) ([]byte, *admit.Outcome, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, nil, &rejection{http.StatusMethodNotAllowed, "POST an AdmissionReview to /validate or /mutate"}
	}
	seating, err := h.seating(ctx, r.URL.Path)
	if err != nil {
		return nil, nil, err
	}
	request, release, err := h.bodies.read(ctx, w, r)
	defer release()

	var outcome *admit.Outcome
	if errors.Is(err, review.ErrTooDeep) && request != nil {
		outcome, err = &admit.Outcome{Refusal: &admit.Refusal{Code: admit.Forbidden, Message: err.Error()}}, nil
	} else if err == nil {
		request.Filtered, request.TraceContext = seating.Registered, telemetry.TraceContext(ctx)
		outcome, err = h.pipeline.Admit(ctx, &request.Request, seating.Phase, seating.Seats)
	}
	if err != nil {
		return nil, nil, err
	}
	answer, err := request.Answer(outcome)
	return answer, outcome, err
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
func timeAllowed(r *http.Request) time.Duration {
	const rounding, transit, usual, longest = time.Second, 100 * time.Millisecond, 10 * time.Second, 30 * time.Second
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || timeout <= 0 {
		timeout = usual
	}
	timeout = min(timeout, longest)
	return max(timeout-rounding-transit, timeout*2/5)
}
