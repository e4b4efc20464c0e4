package jsondoc

import "slices"

// DescribeUpdate compares two versions of a Kubernetes object. It lists the Changes
// outside the API server's own bookkeeping, and reports whether they do nothing but
// remove finalizers from an object that is being deleted.
func DescribeUpdate(before, after *Node) (changes []Path, finalizing bool) {
	changes = Changes(before, after,
		Path{"metadata", "managedFields"}, Path{"metadata", "resourceVersion"}, Path{"metadata", "generation"}, Path{"metadata", "selfLink"})
	if len(changes) == 0 || !before.Get("metadata", "deletionTimestamp").Exists() {
		return changes, false
	}
	list := Path{"metadata", "finalizers"}
	if changes[0].Within(Path{"spec"}) && before.Get("kind").Text() == "Namespace" && before.Get("apiVersion").Text() == "v1" {
		list = Path{"spec", "finalizers"}
	}
	had, has := before.Get(list...).Strings(), after.Get(list...).Strings()
	slices.Sort(had)
	return changes, len(has) < len(had) &&
		!slices.ContainsFunc(changes, func(change Path) bool { return !change.Within(list) }) &&
		!slices.ContainsFunc(has, func(finalizer string) bool { _, kept := slices.BinarySearch(had, finalizer); return !kept })
}
