package register

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/match"
	"github.com/postern-dev/postern/gateway/internal/subresource"
)

// The API server leaves empty fields out of a condition's request.
const (
	celResource    = `request.resource.group + "/" + request.resource.resource`
	celSubresource = `request.?subResource.orValue("")`
	celUser        = `request.userInfo.?username.orValue("")`
	celGroups      = `request.userInfo.?groups.orValue([])`
)

// conditions says in CEL what a filter needs beyond rules and selectors. Most
// filters need nothing, which spares the API server a conversion of the object.
func (f *filter) conditions(excluded []string) []admissionv1.MatchCondition {
	var conditions []admissionv1.MatchCondition
	add := func(name, expression string, or ...target) {
		for _, t := range or {
			expression += " || " + t.expression()
		}
		conditions = append(conditions, admissionv1.MatchCondition{Name: v1alpha1.Group + "/" + name, Expression: expression})
	}
	if len(f.Users)+len(f.Groups) > 0 {
		add("callers", fmt.Sprintf("%s in %s || %s.exists(group, group in %s)", celUser, celList(f.Users), celGroups, celList(f.Groups)))
	}
	if f.ExcludeByName {
		add("not-excluded", fmt.Sprintf(`!(request.?namespace.orValue("") in %s)`, celList(excluded)))
	}
	if f.AnyResource {
		hidden := match.Shielded()
		if f.Lane == match.ObjectLane {
			hidden = append(hidden, "/bindings") // it counts as pods/binding
		}
		add("not-shielded", fmt.Sprintf("!(%s in %s)", celResource, celList(hidden)), f.Named...)
	}
	if f.AnySubresource {
		otherLanes := []string{""}
		for _, projection := range subresource.Projections() {
			if projection.CarriesParent {
				otherLanes = append(otherLanes, projection.Name)
			}
		}
		add("needs-parent", fmt.Sprintf(`!(%s in %s) || %s == "/bindings"`, celSubresource, celList(otherLanes), celResource))
	}
	if f.MetadataOnly {
		var differences []string
		for _, field := range match.GuardedMetadata() {
			differences = append(differences, fmt.Sprintf("object.?metadata.?%s != oldObject.?metadata.?%[1]s", field))
		}
		add("changes-metadata", strings.Join(differences, " || "), f.EveryWrite...)
	}
	for _, condition := range f.Conditions {
		conditions = append(conditions, admissionv1.MatchCondition(condition))
	}
	return conditions
}

func (t target) expression() string {
	terms := []string{"request.operation in " + celList(t.Operations)}
	if t.Groups[0] != match.Any {
		terms = append(terms, "request.resource.group in "+celList(t.Groups))
	}
	if t.Resource != match.Any {
		terms = append(terms, "request.resource.resource == "+strconv.Quote(t.Resource))
	} else {
		terms = append(terms, fmt.Sprintf("!(%s in %s)", celResource, celList(match.Shielded())))
	}
	if t.Subresource != match.Any {
		terms = append(terms, celSubresource+" == "+strconv.Quote(t.Subresource))
	}
	return "(" + strings.Join(terms, " && ") + ")"
}

// celList quotes texts. CEL reads every escape that Go writes for valid UTF-8.
func celList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
