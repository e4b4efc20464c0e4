// Package kube holds the facts about Kubernetes' API that both the gateway and the Go SDK need.
package kube

import (
	"slices"
	"strings"
)

// IsCustom reports whether an API group is an extension's. Theirs have a dot, and so have
// these few of Kubernetes' own. A suffix of k8s.io says nothing: the Gateway API has it too.
func IsCustom(group string) bool {
	name, reserved := strings.CutSuffix(group, ".k8s.io")
	return strings.Contains(group, ".") && (!reserved || !slices.Contains([]string{
		"admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates", "coordination",
		"discovery", "events", "flowcontrol.apiserver", "internal.apiserver", "lifecycle", "networking", "node", "rbac.authorization", "resource",
		"scheduling", "storage", "storagemigration",
	}, name))
}
