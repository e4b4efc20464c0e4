package registration

import (
	"bytes"
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

const (
	// bundlesAnnotation exists only while replicas have different CAs, as in the rollout
	// that changes where their certificate comes from. The webhooks then trust them all.
	bundlesAnnotation = v1alpha1.Group + "/replica-ca-bundles"
	bundleLifetime    = time.Minute
	// leadersTurn is how long a replica leaves it to the leader to add a missing CA.
	leadersTurn = 3 * time.Second
)

// replicaBundles says until when each CA bundle is known to be in use.
type replicaBundles map[string]time.Time

// renew drops the bundles that nobody has renewed. It puts in a replica's own if that is
// not trusted, or for as long as there is another, and reports whether it did.
func (b replicaBundles) renew(own []byte, untrusted bool) bool {
	maps.DeleteFunc(b, func(_ string, until time.Time) bool { return time.Now().After(until) })
	until, listed := b[string(own)]
	if others := len(b) > 1 || len(b) == 1 && !listed; !others && !untrusted || time.Until(until) > bundleLifetime/2 {
		return false
	}
	b[string(own)] = time.Now().Add(bundleLifetime).UTC().Truncate(time.Second)
	return true
}

// union is the same on every replica whose own bundle is listed.
func (b replicaBundles) union(own []byte) (all []byte) {
	for _, bundle := range append(slices.Sorted(maps.Keys(b)), string(own)) {
		if !bytes.Contains(all, []byte(bundle)) {
			all = append(all, bundle...)
		}
	}
	return all
}

func trusts(stored *configuration, bundle []byte) bool {
	return !slices.ContainsFunc(stored.Webhooks, func(w admissionv1.MutatingWebhook) bool { return !bytes.Contains(w.ClientConfig.CABundle, bundle) })
}
