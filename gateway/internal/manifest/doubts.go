package manifest

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/builtin"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
)

// Doubts lists the parts of a valid Decider's rules that can never match. A webhook
// configuration may hold them too, but each is likely a guard that guards nothing.
func Doubts(d *admit.Decider) (doubts []string) {
	for i, rule := range d.Spec.Rules {
		for _, pattern := range rule.Resources {
			if cause := neverMatches(rule, pattern); cause != "" {
				doubts = append(doubts, fmt.Sprintf("spec.rules[%d]: %q matches nothing: %s", i, pattern, cause))
			}
		}
	}
	return doubts
}

func neverMatches(rule admissionv1.RuleWithOperations, pattern string) string {
	resource, sub, _ := strings.Cut(pattern, "/")
	if operation, known := subresource.Operation(sub); known && rule.Operations[0] != match.Any &&
		!slices.Contains(rule.Operations, admissionv1.OperationType(match.OperationName(operation))) {
		return "it arrives as " + match.OperationName(operation)
	}
	// Custom resources, which may have any name, are in groups with a dot.
	if slices.ContainsFunc(rule.APIGroups, func(group string) bool { return group == match.Any || strings.Contains(group, ".") }) {
		return ""
	}
	plural, groups := builtin.Resource(resource)
	switch {
	case len(groups) == 0:
		return ""
	case plural != resource:
		return "write " + plural
	case !slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(rule.APIGroups, group) }):
		return fmt.Sprintf("%s are in the API group %q", plural, groups[0])
	}
	return ""
}
