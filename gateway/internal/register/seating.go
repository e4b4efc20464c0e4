package register

import (
	"slices"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/match"
)

// Seating is who runs for reviews that come in on one path.
type Seating struct {
	Phase v1alpha1.Phase
	Seats []admit.Seat
	// Registered is false for /validate and /mutate, which hand-written
	// configurations call.
	Registered bool

	byResource map[string][]admit.Seat
}

// For returns the seats that may have a rule on a resource, so that deciders on other
// resources cost a review nothing.
func (s *Seating) For(resource string) []admit.Seat {
	if seats, named := s.byResource[resource]; named {
		return seats
	}
	return s.byResource[match.Any]
}

func (s *Seating) index() {
	s.byResource = map[string][]admit.Seat{match.Any: nil}
	for _, seat := range s.Seats {
		for _, route := range seat.Matcher.Routes {
			s.byResource[route.Resource] = nil
		}
	}
	for resource := range s.byResource {
		for _, seat := range s.Seats {
			if slices.ContainsFunc(seat.Matcher.Routes, func(route match.Route) bool { return route.Resource == resource || route.Resource == match.Any }) {
				s.byResource[resource] = append(s.byResource[resource], seat)
			}
		}
	}
	s.byResource["bindings"] = s.Seats // it may count as pods/binding
}
