package store

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// CertificateDelay is the longest that a kubelet takes to show a Pod a Secret's new content.
	CertificateDelay = 3 * time.Minute
	// AwaitingCertificate is the reason in the status of a Decider that is not yet in force.
	AwaitingCertificate = "AwaitingCertificate"
)

// followCertificate lets a new Decider wait for its first certificate, and reports whether
// that has changed. The wait ends in the status, so that it cannot begin again after a restart.
func (s *Decider) followCertificate() bool {
	if s.InForce == nil || s.InForce.Spec.Endpoint.IssuedSecret() == "" {
		return false
	}
	var until time.Time
	if conditions := s.Conditions(); len(conditions) == 0 || slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Reason == AwaitingCertificate }) {
		until = s.Object.GetCreationTimestamp().Add(CertificateDelay)
	}
	if until.Equal(s.InForce.AwaitsCertificateUntil) {
		return false
	}
	changed := *s.InForce // reviews may be using it
	changed.AwaitsCertificateUntil, s.InForce = until, &changed
	return true
}
