package kube

import (
	"slices"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// DescribeUpdate compares two versions of a Kubernetes object. It lists the changes
// outside the API server's own bookkeeping, and reports whether they do nothing but
// remove finalizers from an object that is being deleted.
func DescribeUpdate(before, after *jsondoc.Node, ignore ...jsondoc.Path) (changes []jsondoc.Path, finalizing bool) {
	changes = jsondoc.Changes(before, after, append(ignore,
		jsondoc.Path{"metadata", "managedFields"}, jsondoc.Path{"metadata", "resourceVersion"}, jsondoc.Path{"metadata", "generation"}, jsondoc.Path{"metadata", "selfLink"})...)
	if len(changes) == 0 || !before.Get("metadata", "deletionTimestamp").Exists() {
		return changes, false
	}
	list := jsondoc.Path{"metadata", "finalizers"}
	if changes[0].Within(jsondoc.Path{"spec"}) && before.Get("kind").Text() == "Namespace" && before.Get("apiVersion").Text() == "v1" {
		list = jsondoc.Path{"spec", "finalizers"}
	}
	had, has := before.Get(list...).Strings(), after.Get(list...).Strings()
	slices.Sort(had)
	return changes, len(has) < len(had) &&
		!slices.ContainsFunc(changes, func(change jsondoc.Path) bool { return !change.Within(list) }) &&
		!slices.ContainsFunc(has, func(finalizer string) bool { _, kept := slices.BinarySearch(had, finalizer); return !kept })
}

// ExistingViolation starts the warning for an update that passes although its object breaks a rule.
const ExistingViolation = "existing violation: "
