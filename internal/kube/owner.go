package kube

import (
	"strings"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// ControllerOf returns the owner reference of an object's controller, or nil.
func ControllerOf(object *jsondoc.Node) *jsondoc.Node {
	for _, owner := range object.Get("metadata", "ownerReferences").Items() {
		if owner.Get("controller").IsTrue() {
			return owner
		}
	}
	return nil
}

// IsNamedAfter reports whether an object has a name that a built-in controller would give
// to what an owner makes. Unlike an owner reference, a name cannot be added later.
func IsNamedAfter(object *jsondoc.Node, owner string) bool {
	const alwaysKept = 48 // of a long name, beside the suffixes
	prefix := owner + "-"
	return owner != "" && strings.HasPrefix(object.Get("metadata", "name").Text(), prefix[:min(len(prefix), alwaysKept)])
}
