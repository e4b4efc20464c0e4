package register

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
)

const (
	// timeoutMargin is what an entry gets beyond its deciders' timeouts: the
	// gateway's safety margin, and time for lookups.
	timeoutMargin = 3 * time.Second
	// maxTimeoutSeconds is the most that the API server accepts.
	maxTimeoutSeconds = 30
)

// Gateway says how the API server reaches the gateway, and where it must not.
type Gateway struct {
	// Name is that of both webhook configurations, and of the Service.
	Name      string
	Namespace string
	Port      int32
	// URL, if set, is used instead of the Service.
	URL string
	// Excluded lists the namespaces that no webhook matches.
	Excluded []string
}

// Webhook returns the entry as the API server would store it, defaults and all, so
// that the two compare equal. The mutating type serves for both phases.
func (e *Entry) Webhook(gateway Gateway, caBundle []byte) admissionv1.MutatingWebhook {
	webhook := admissionv1.MutatingWebhook{
		Name:                    fmt.Sprintf("%s-%s.%s", e.filter.Lane, e.id, v1alpha1.Group),
		ClientConfig:            admissionv1.WebhookClientConfig{CABundle: caBundle},
		Rules:                   e.rules(),
		FailurePolicy:           new(admissionv1.Fail),
		MatchPolicy:             new(admissionv1.Equivalent),
		NamespaceSelector:       copyOrEmpty(e.filter.NamespaceSelector),
		ObjectSelector:          copyOrEmpty(e.filter.ObjectSelector),
		SideEffects:             new(admissionv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(e.timeoutSeconds()),
		AdmissionReviewVersions: []string{"v1", "v1beta1"},
		MatchConditions:         e.filter.conditions(gateway.Excluded),
	}
	if gateway.URL != "" {
		webhook.ClientConfig.URL = new(strings.TrimSuffix(gateway.URL, "/") + e.Path())
	} else {
		webhook.ClientConfig.Service = &admissionv1.ServiceReference{
			Namespace: gateway.Namespace, Name: gateway.Name, Port: &gateway.Port, Path: new(e.Path()),
		}
	}
	if len(gateway.Excluded) > 0 && !e.filter.ExcludeByName {
		webhook.NamespaceSelector.MatchExpressions = append(webhook.NamespaceSelector.MatchExpressions, exclusion(gateway.Excluded))
	}
	if e.filter.FailOpen {
		webhook.FailurePolicy = new(admissionv1.Ignore)
	}
	if e.filter.Reinvoke { // for changes that later entries and other webhooks make
		webhook.ReinvocationPolicy = new(admissionv1.IfNeededReinvocationPolicy)
	} else if e.Phase == v1alpha1.Mutate {
		webhook.ReinvocationPolicy = new(admissionv1.NeverReinvocationPolicy)
	}
	return webhook
}

func exclusion(namespaces []string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces}
}

func copyOrEmpty(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector == nil {
		return new(metav1.LabelSelector)
	}
	return selector.DeepCopy()
}

// rules has one resource to a rule: the API server refuses some overlaps within one.
func (e *Entry) rules() []admissionv1.RuleWithOperations {
	var rules []admissionv1.RuleWithOperations
	seen := map[string]bool{}
	add := func(route match.Route, groups []string, resource string) {
		rule := admissionv1.RuleWithOperations{
			Rule: admissionv1.Rule{APIGroups: groups, APIVersions: route.Versions, Resources: []string{resource}, Scope: &route.Scope},
		}
		for _, name := range operationNames(route) {
			rule.Operations = append(rule.Operations, admissionv1.OperationType(name))
		}
		if key := rule.String(); !seen[key] {
			seen[key], rules = true, append(rules, rule)
		}
	}
	for _, seat := range e.Seats {
		if mixesVersions(seat.Decider) { // both of its entries must then get the same version
			seat.Direct, seat.Projected = true, true
		}
		for _, route := range routesOf(seat, e.filter.Lane) {
			add(route, route.Groups, strings.TrimSuffix(route.Resource+"/"+route.Subresource, "/"))
			if route.Covers("", "pods") && slices.Contains([]string{subresource.Binding, match.Any}, route.Subresource) {
				add(route, []string{""}, "bindings")
			}
		}
	}
	return rules
}

func (e *Entry) timeoutSeconds() int32 {
	var work time.Duration
	for _, seat := range e.Seats {
		switch {
		case seat.Spec.Mode == v1alpha1.Audit:
		case e.Phase == v1alpha1.Validate:
			work = max(work, seat.Timeout)
		case e.filter.Reinvoke:
			work += 2 * seat.Timeout
		default:
			work += seat.Timeout
		}
	}
	return int32(min(math.Ceil((work + timeoutMargin).Seconds()), maxTimeoutSeconds))
}
