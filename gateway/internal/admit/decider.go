package admit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/match"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Decider is a valid manifest, compiled and connected.
type Decider struct {
	Name          string
	Spec          v1alpha1.DeciderSpec // with its defaults filled in
	Params        string
	Timeout       time.Duration
	Reads, Writes []jsondoc.Path // nil for everything
	Matcher       *match.Matcher
	Caller        Caller
}

// Order compares deciders by when they run.
func Order(a, b *Decider) int {
	return cmp.Or(cmp.Compare(a.Spec.Priority, b.Spec.Priority), cmp.Compare(a.Name, b.Name))
}

// Enforces reports whether the decider's verdicts take effect.
func (d *Decider) Enforces() bool { return d.Spec.Mode == v1alpha1.Enforce }

// FailsClosed reports whether the decider's failure refuses a request.
func (d *Decider) FailsClosed() bool { return d.Enforces() && d.Spec.FailurePolicy == v1alpha1.Fail }

// ProtoPhase returns the decider's phase as the protocol names it.
func (d *Decider) ProtoPhase() pb.Phase {
	if d.Spec.Phase == v1alpha1.Mutate {
		return pb.Phase_PHASE_MUTATE
	}
	return pb.Phase_PHASE_VALIDATE
}

// Seat is a decider's place in a review. A mutator may sit in one webhook entry
// for its rules on subresources and in a later one for its projections.
type Seat struct {
	*Decider
	Direct, Projected bool
	// Lane, if set, is the only one whose requests the seat is for.
	Lane match.Lane
}

// Takes reports whether the seat is for requests that come by a route.
func (s Seat) Takes(route *match.Route) bool {
	return (s.Lane == "" || s.Lane == route.Lane) && (route.Projected && s.Projected || !route.Projected && s.Direct)
}

// Seats gives each decider of a phase a seat for all of its routes.
func Seats(deciders []*Decider, phase v1alpha1.Phase) []Seat {
	var seats []Seat
	for _, d := range deciders {
		if d.Spec.Phase == phase {
			seats = append(seats, Seat{Decider: d, Direct: true, Projected: true})
		}
	}
	return seats
}

// Caller reaches a decider. It returns by the context's deadline.
type Caller interface {
	Decide(context.Context, *pb.DecisionRequest) (*pb.DecisionResponse, error)
}

// Errors from a Caller that are more than a failure.
var (
	// ErrTooLarge is a denial, or padding would be a way past a fail-open decider.
	ErrTooLarge = errors.New("the request is too large for the decider")
	// ErrNoEndpoints does not block what the decider needs in order to start.
	ErrNoEndpoints = errors.New("its Service has no ready endpoint")
)

// PrivateError has a part that may quote an object. The client, whose object it
// is, gets that part; logs do not.
type PrivateError struct {
	Public error
	Detail string
}

func (e *PrivateError) Error() string { return e.Public.Error() }
func (e *PrivateError) Unwrap() error { return e.Public }
