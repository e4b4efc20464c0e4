// Package register turns Deciders into webhook configurations, and the paths in
// those back into Deciders.
//
// A registration is a push-down of the gateway's own matching: it hides no request
// that a decider wants, and holds back as many others as it can, so that a gateway
// that is down blocks little.
package register

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
)

// idBytes is how much of a hash names an entry.
const idBytes = 6

// Entry is one webhook: one HTTPS call, shared by the deciders seated in it.
type Entry struct {
	Phase  v1alpha1.Phase
	Seats  []admit.Seat // in admit.Order
	id     string
	filter filter
}

// filter is what deciders must agree on to share an entry. An entry's path is a
// hash of it, so replicas that know different Deciders still agree on what a path
// means. Its JSON must not change between releases, which run side by side during
// an upgrade: a new field has to be left out when empty.
type filter struct {
	Lane match.Lane `json:"lane"`
	// Versions keeps apart deciders for which the API server would convert differently.
	Versions          string                    `json:"versions"`
	FailOpen          bool                      `json:"failOpen,omitempty"`
	Reinvoke          bool                      `json:"reinvoke,omitempty"`
	NamespaceSelector *metav1.LabelSelector     `json:"namespaceSelector,omitempty"`
	ObjectSelector    *metav1.LabelSelector     `json:"objectSelector,omitempty"`
	Users             []string                  `json:"users,omitempty"`
	Groups            []string                  `json:"groups,omitempty"`
	Conditions        []v1alpha1.MatchCondition `json:"conditions,omitempty"`

	// ExcludeByName is for mutators of new Namespaces: under generateName they still
	// have whatever name label the client gave them.
	ExcludeByName bool `json:"excludeByName,omitempty"`
	// AnyResource holds back the shielded resources, except those in Named.
	AnyResource bool     `json:"anyResource,omitempty"`
	Named       []target `json:"named,omitempty"`
	// AnySubresource holds back what a rule on "pods/*" matches in other lanes.
	AnySubresource bool `json:"anySubresource,omitempty"`
	// MetadataOnly holds back ordinary status writes, except those in EveryWrite.
	MetadataOnly bool     `json:"metadataOnly,omitempty"`
	EveryWrite   []target `json:"everyWrite,omitempty"`

	// From and To are the stretch of the order that a mutating entry stands for, when
	// other mutators come between those with this filter. An open end is empty.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// target is as much of a route as a match condition needs.
type target struct {
	Groups      []string `json:"groups"`
	Resource    string   `json:"resource"`
	Subresource string   `json:"subresource"`
	Operations  []string `json:"operations"`
}

// Path is where the API server sends the entry's reviews.
func (e *Entry) Path() string { return phasePath(e.Phase) + "/" + e.id }

// MayBeRegistered reports whether a path has the form of a phase's or an entry's.
func MayBeRegistered(path string) bool {
	phase, id, hasID := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return ("/"+phase == phasePath(v1alpha1.Mutate) || "/"+phase == phasePath(v1alpha1.Validate)) &&
		(!hasID || len(id) == 2*idBytes && strings.Trim(id, "0123456789abcdef") == "")
}

func phasePath(phase v1alpha1.Phase) string { return "/" + strings.ToLower(string(phase)) }

// Plan seats deciders, which are in admit.Order, in as few entries as they can share.
func Plan(deciders []*admit.Decider) []*Entry {
	var entries []*Entry
	for _, lane := range []match.Lane{match.ObjectLane, match.StatusLane, match.ParentLane} {
		entries = append(entries, planMutators(deciders, lane)...)
		entries = append(entries, planValidators(deciders, lane)...)
	}
	return entries
}

func planValidators(deciders []*admit.Decider, lane match.Lane) []*Entry {
	var entries []*Entry
	byID := map[string]*Entry{}
	for _, seat := range admit.Seats(deciders, v1alpha1.Validate) {
		if len(routesOf(seat, lane)) == 0 {
			continue
		}
		entry := newEntry(v1alpha1.Validate, filterOf(seat.Decider, lane))
		if byID[entry.id] == nil {
			byID[entry.id], entries = entry, append(entries, entry)
		}
		byID[entry.id].seat(seat)
	}
	return entries
}

// planMutators lets only neighbours share, since the API server calls entries in turn.
func planMutators(deciders []*admit.Decider, lane match.Lane) []*Entry {
	var entries []*Entry
	latest := map[string]*Entry{} // by the id of the filter with open ends
	for _, projected := range []bool{false, true} {
		for _, seat := range admit.Seats(deciders, v1alpha1.Mutate) {
			if seat.Direct, seat.Projected = !projected, projected; len(routesOf(seat, lane)) == 0 {
				continue
			}
			entry := newEntry(v1alpha1.Mutate, filterOf(seat.Decider, lane))
			earlier := latest[entry.id]
			if earlier == nil || earlier != entries[len(entries)-1] {
				if earlier != nil {
					place := fmt.Sprintf("%t/%d/%s", projected, seat.Spec.Priority, seat.Name)
					earlier.filter.To, entry.filter.From = place, place
				}
				latest[entry.id], entries = entry, append(entries, entry)
			}
			latest[entry.id].seat(seat)
		}
	}
	for _, entry := range entries {
		entry.id = hash(entry.filter)
	}
	return entries
}

func newEntry(phase v1alpha1.Phase, f filter) *Entry {
	return &Entry{Phase: phase, filter: f, id: hash(f)}
}

func (e *Entry) seat(seat admit.Seat) {
	seat.Lane = e.filter.Lane
	e.Seats = withSeat(e.Seats, seat)
}

// withSeat adds a seat in order, or widens the one that its decider has.
func withSeat(seats []admit.Seat, seat admit.Seat) []admit.Seat {
	i, found := slices.BinarySearchFunc(seats, seat, func(a, b admit.Seat) int { return admit.Order(a.Decider, b.Decider) })
	if !found {
		return slices.Insert(seats, i, seat)
	}
	seats[i].Direct, seats[i].Projected = seats[i].Direct || seat.Direct, seats[i].Projected || seat.Projected
	return seats
}

func routesOf(seat admit.Seat, lane match.Lane) []match.Route {
	var routes []match.Route
	for _, route := range seat.Matcher.Routes {
		if route.Lane == lane && seat.Takes(&route) {
			routes = append(routes, route)
		}
	}
	return routes
}

func filterOf(d *admit.Decider, lane match.Lane) filter {
	f := filter{
		Lane: lane, Versions: versionsOf(d), FailOpen: !d.FailsClosed(),
		Reinvoke:          d.Spec.Phase == v1alpha1.Mutate && d.Spec.ReinvocationPolicy == v1alpha1.IfNeeded,
		NamespaceSelector: match.Canonical(d.Spec.NamespaceSelector), Users: sorted(d.Spec.Users), Groups: sorted(d.Spec.Groups),
	}
	if lane != match.ParentLane { // there the API server would look at the Eviction, not the Pod
		f.ObjectSelector = match.Canonical(d.Spec.ObjectSelector)
	}
	routes := routesOf(admit.Seat{Decider: d, Direct: true, Projected: true}, lane)
	if conditionsAgree(d, lane, routes) {
		f.Conditions = d.Spec.MatchConditions
	}
	for _, route := range routes {
		f.AnyResource = f.AnyResource || route.Resource == match.Any
		f.ExcludeByName = f.ExcludeByName || d.Spec.Phase == v1alpha1.Mutate && route.Subresource == "" && route.Covers("", "namespaces")
		f.AnySubresource = f.AnySubresource || route.Subresource == match.Any
		f.MetadataOnly = f.MetadataOnly || route.MetadataOnly
	}
	for _, route := range routes {
		t := target{route.Groups, route.Resource, route.Subresource, operationNames(route)}
		if f.AnyResource && route.NamesShielded() {
			f.Named = append(f.Named, t)
		}
		if f.MetadataOnly && !route.MetadataOnly {
			f.EveryWrite = append(f.EveryWrite, t)
		}
	}
	return f
}

// conditionsAgree reports whether the API server would draw the gateway's own
// conclusions from a decider's match conditions, also from one that fails.
func conditionsAgree(d *admit.Decider, lane match.Lane, routes []match.Route) bool {
	// Failing open, it would skip the decider without a warning, even on a request padded
	// past CEL's cost limit. Failing closed, it would refuse even the exempt.
	if d.Matcher.Conditions == nil || !d.Matcher.Conditions.Portable || !d.FailsClosed() || len(d.Spec.Exemptions) > 0 {
		return false
	}
	return lane != match.ParentLane || match.Canonical(d.Spec.ObjectSelector) == nil && !slices.ContainsFunc(routes, func(route match.Route) bool {
		return route.Projected || route.Subresource == match.Any || route.Subresource == subresource.Scale // it has another object
	})
}

// versionsOf is equal for deciders that can share an entry. The API server converts
// a request only if no rule of the entry matches it as it is, so another decider's
// rule on another version would keep it from this one. Events convert between groups too.
func versionsOf(d *admit.Decider) string {
	if mixesVersions(d) {
		return hash([]any{d.Spec.Rules, d.Spec.IncludeSubresources})
	}
	return strings.Join(d.Matcher.Routes[0].Versions, ",")
}

func mixesVersions(d *admit.Decider) bool {
	return slices.ContainsFunc(d.Matcher.Routes, func(route match.Route) bool {
		return !slices.Equal(route.Versions, d.Matcher.Routes[0].Versions) || route.Resource == "events"
	})
}

func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func operationNames(route match.Route) []string {
	var names []string
	for _, operation := range route.Operations {
		names = append(names, match.OperationName(operation))
	}
	return names
}

func hash(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // only strings, booleans and lists of them come here
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:idBytes])
}
