// Package policy holds the rules that the deciders and the peer share, so that
// the two sides differ only in how they get at an object. A rule returns its
// objection, or "".
package policy

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// What the rules look for.
const (
	BannedUser = "system:anonymous"
	PrivateKey = "-----BEGIN PRIVATE KEY-----"
	// FreeLabel is the only field that an update may change.
	FreeLabel = "stage"
	// Evictable is the annotation that releases a Pod.
	Evictable = "postern.dev/evictable"
	// LabelValue is what a mutator sets its label to.
	LabelValue = "shop"
)

// BannedRegistry is the one that the nth validator refuses.
func BannedRegistry(n int) string { return fmt.Sprintf("mirror-%d.example.org/", n) }

// Label is the one that the nth mutator adds.
func Label(n int) string { return fmt.Sprintf("example.com/owner-%d", n) }

// Containers refuses images from a registry.
func Containers(containers []corev1.Container, banned string) string {
	for i := range containers {
		if strings.HasPrefix(containers[i].Image, banned) {
			return fmt.Sprintf("container %s pulls from %s", containers[i].Name, banned)
		}
	}
	return ""
}

// Files refuses a ConfigMap that should have been a Secret.
func Files(data map[string]string) string {
	for name, text := range data {
		if strings.Contains(text, PrivateKey) {
			return name + " holds a private key"
		}
	}
	return ""
}

// Alerts refuses an alert that cannot be routed.
func Alerts(groups []AlertGroup) string {
	for _, group := range groups {
		for _, rule := range group.Rules {
			if rule.Labels["severity"] == "" {
				return rule.Alert + " has no severity"
			}
		}
	}
	return ""
}

// User refuses one caller, and needs no object.
func User(name string) string {
	if name == BannedUser {
		return name + " may not write"
	}
	return ""
}
