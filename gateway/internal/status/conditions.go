package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/remote"
	"github.com/postern-dev/postern/gateway/internal/roster"
)

// The types of conditions. Ready sums up the others.
const (
	ready           = "Ready"
	registered      = "Registered"
	reachable       = "Reachable"
	paramsAccepted  = "ParamsAccepted"
	parentsReadable = "ParentsReadable"
)

const (
	unreachable  = "Unreachable"
	checkTimeout = 2 * time.Second
)

func holds(kind string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind}
}

func fails(kind, reason, format string, args ...any) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: admit.Printable(fmt.Sprintf(format, args...), 4096)}
}

func unknown(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: reason, Message: message}
}

func (r *Reporter) conditions(ctx context.Context, member roster.Member, api *api) []metav1.Condition {
	const notLoaded = "the spec is invalid"
	reach, params := unknown(reachable, "Invalid", notLoaded), unknown(paramsAccepted, "Invalid", notLoaded)
	parents := unknown(parentsReadable, "Invalid", notLoaded)
	if member.InForce != nil {
		reach, params = r.check(ctx, member.InForce)
		parents = api.parents(member.InForce)
	}
	if refusal := fmt.Sprint(member.Refused); strings.Contains(refusal, "spec.params: ") || strings.Contains(refusal, "spec.handler: ") {
		params = fails(paramsAccepted, "Refused", "%v", member.Refused)
	}
	conditions := []metav1.Condition{r.registration(member, api), reach, params, parents}
	summary := holds(ready)
	for _, condition := range conditions {
		if condition.Status != metav1.ConditionTrue {
			summary = fails(ready, condition.Reason, "%s", condition.Message)
			break
		}
	}
	return append([]metav1.Condition{summary}, conditions...)
}

func (r *Reporter) registration(member roster.Member, api *api) metav1.Condition {
	switch {
	case member.Refused != nil && member.InForce != nil:
		return fails(registered, "Invalid", "this edit is refused, and the spec in status.inForce still applies: %v", member.Refused)
	case member.Refused != nil:
		return fails(registered, "Invalid", "this Decider is refused and guards nothing: %v", member.Refused)
	}
	if r.Registration != nil {
		switch state := r.Registration(); {
		case state.Paused:
			return fails(registered, "Paused", "the gateway is paused: run `postern resume`")
		case state.Err != nil:
			return fails(registered, "WriteFailed", "%v; if a configuration was deleted, `helm upgrade` brings it back", state.Err)
		case !state.Current && !wasRegistered(member): // another Decider's change is no news here
			return unknown(registered, "Pending", "the webhook configurations are being written")
		}
	}
	if resource, rule := api.unserved(member.InForce); resource != "" {
		return fails(registered, "NoSuchResource", "%q in spec.rules[%d] matches nothing that the API server serves: check its group, version, plural and operations against `kubectl api-resources -o wide`", resource, rule)
	}
	return holds(registered)
}

func wasRegistered(member roster.Member) bool {
	condition := meta.FindStatusCondition(member.Conditions(), registered)
	return condition != nil && condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == member.Object.GetGeneration()
}

func (r *Reporter) check(ctx context.Context, d *admit.Decider) (reach, params metav1.Condition) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	objection, err := r.Pool.Client(&d.Spec).Check(ctx, d.Spec.Handler, d.Params)
	reach, params = holds(reachable), holds(paramsAccepted)
	if objection != "" {
		params = fails(paramsAccepted, "Refused", "the decider refuses spec.handler or spec.params: %s", objection)
	}
	if err != nil {
		params = unknown(paramsAccepted, "NotAsked", "the decider could not be asked")
	}
	switch issueErr := r.Issuer.Fault(d); {
	case issueErr != nil: // also while the present certificate still works
		reach = fails(reachable, "NoCertificate", "%v", issueErr)
	case errors.Is(err, admit.ErrNoEndpoints):
		reach = fails(reachable, "NoEndpoints", "%s has no ready endpoint: check that the Service exists, has this port and selects ready Pods", remote.Address(d.Spec.Endpoint))
	case err != nil && d.Spec.Endpoint == nil:
		reach = fails(reachable, unreachable, "%s; check the gateway's container named stock", admit.WithDetail(err))
	case err != nil:
		reach = fails(reachable, unreachable, "%s; check that the decider runs, that spec.endpoint is right, and that no NetworkPolicy is in the way", admit.WithDetail(err))
	}
	return reach, params
}
