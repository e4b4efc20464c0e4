// Package registration turns Deciders into webhook configurations, and the paths in
// those back into Deciders.
//
// A registration is a push-down of the gateway's own matching: it hides no request
// that a decider wants, and holds back as many others as it can, so that a gateway
// that is down blocks little.
package registration

import (
	"fmt"
	"slices"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/match"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/admission/subresource"
	"github.com/postern-dev/postern/gateway/internal/admission/webhook"
)

// Webhook is one webhook: one HTTPS call, shared by the deciders bound to it.
type Webhook struct {
	Phase    v1alpha1.Phase
	Bindings []pipeline.Binding // in pipeline.Order
	id       string
	filter   filter
}

// Path is where the API server sends the webhook's reviews.
func (w *Webhook) Path() string { return webhook.PathOf(w.Phase, w.id) }

// Plan binds deciders, which are in pipeline.Order, to as few webhooks as they can share.
func Plan(deciders []*pipeline.Decider) []*Webhook { return planBy(filterOf, deciders) }

// planWide is for when those are too large to store. It holds back less, and so shares more.
func planWide(deciders []*pipeline.Decider) []*Webhook { return planBy(wideFilterOf, deciders) }

type filterFunc func(*pipeline.Decider, subresource.Class) filter

func planBy(filterOf filterFunc, deciders []*pipeline.Decider) []*Webhook {
	var webhooks []*Webhook
	for _, class := range []subresource.Class{subresource.ObjectClass, subresource.StatusClass, subresource.ParentClass} {
		webhooks = append(webhooks, planMutators(filterOf, deciders, class)...)
		webhooks = append(webhooks, planValidators(filterOf, deciders, class)...)
	}
	return webhooks
}

func planValidators(filterOf filterFunc, deciders []*pipeline.Decider, class subresource.Class) []*Webhook {
	var webhooks []*Webhook
	byID := map[string]*Webhook{}
	for _, binding := range pipeline.Bind(deciders, v1alpha1.Validate) {
		if len(routesOf(binding, class)) == 0 {
			continue
		}
		f := filterOf(binding.Decider, class)
		w := &Webhook{Phase: v1alpha1.Validate, filter: f, id: hash(f)}
		if byID[w.id] == nil {
			byID[w.id], webhooks = w, append(webhooks, w)
		}
		byID[w.id].bind(binding)
	}
	return webhooks
}

// planMutators lets only neighbours share, since the API server calls webhooks in turn.
func planMutators(filterOf filterFunc, deciders []*pipeline.Decider, class subresource.Class) (webhooks []*Webhook) {
	var lastFilter string
	latest := map[string]*Webhook{} // by the hash of the filter with open ends
	for _, binding := range mutatorOrder(deciders) {
		if len(routesOf(binding, class)) == 0 {
			continue
		}
		f := filterOf(binding.Decider, class)
		if shared := hash(f); shared != lastFilter {
			w := &Webhook{Phase: v1alpha1.Mutate, filter: f}
			w.takeOver(latest[shared], binding)
			lastFilter, latest[shared], webhooks = shared, w, append(webhooks, w)
		}
		latest[lastFilter].bind(binding)
	}
	for _, w := range webhooks {
		w.id = hash(w.filter)
	}
	return webhooks
}

// mutatorOrder has each mutator twice: all rules on subresources come before all projections.
func mutatorOrder(deciders []*pipeline.Decider) []pipeline.Binding {
	direct, projected := pipeline.Bind(deciders, v1alpha1.Mutate), pipeline.Bind(deciders, v1alpha1.Mutate)
	for i := range direct {
		direct[i].Projected, projected[i].Direct = false, false
	}
	return append(direct, projected...)
}

// takeOver divides the order, at a binding, with the earlier webhook of the same filter, if there is one.
func (w *Webhook) takeOver(earlier *Webhook, first pipeline.Binding) {
	if earlier != nil {
		w.filter.From = fmt.Sprintf("%t/%d/%s", first.Projected, first.Spec.Priority, first.Name)
		earlier.filter.To = w.filter.From
	}
}

func (w *Webhook) bind(binding pipeline.Binding) {
	binding.Class = w.filter.Class
	w.Bindings = withBinding(w.Bindings, binding)
}

// withBinding adds a binding in order, or widens the one that its decider has.
func withBinding(bindings []pipeline.Binding, binding pipeline.Binding) []pipeline.Binding {
	i, found := slices.BinarySearchFunc(bindings, binding, func(a, b pipeline.Binding) int { return pipeline.Order(a.Decider, b.Decider) })
	if !found {
		return slices.Insert(bindings, i, binding)
	}
	bindings[i].Direct, bindings[i].Projected = bindings[i].Direct || binding.Direct, bindings[i].Projected || binding.Projected
	return bindings
}

func routesOf(binding pipeline.Binding, class subresource.Class) []match.Route {
	var routes []match.Route
	for _, route := range binding.Matcher.Routes {
		if route.Class == class && binding.Takes(&route) {
			routes = append(routes, route)
		}
	}
	return routes
}
