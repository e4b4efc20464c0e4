package registration

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// State compares the stored registration with the one that this replica wants.
type State struct {
	// Current: they are the same.
	Current bool
	// Servable: there is a leader, and it registers only what this replica can answer. A
	// replica with other settings than the leader's gets this far, so that a rollout can go on.
	Servable bool
	Paused   bool
	// Err is why the last write failed.
	Err error
	// Refused has the API server's reason for each Decider that is left out.
	Refused map[string]string

	revision int
	caBundle []byte
	trusted  bool // by the stored webhooks
}

// compare fills in state, and returns the configurations that this replica should write.
func (r *Registrar) compare(wanted *plan, state *State) (drafts []draft) {
	leading := r.leading.Load()
	state.Current, state.trusted, state.Refused = true, true, map[string]string{}
	state.Servable = r.hasLeader.Load() && !leading // the leader need not settle for less than Current
	for t, store := range r.stores {
		d := t.draft(store.Get(r.gateway.Name), state.caBundle)
		trusted := d.stored.Name != "" && trusts(d.stored, d.caBundle)
		renewed := d.bundles.renew(d.caBundle, !trusted && !leading && time.Since(r.lastTrusted) > leadersTurn)
		same := sameConfiguration(d.stored, d.desired(wanted, r.gateway))
		retryRefused := len(d.refused) > 0 && time.Now().After(r.nextRefusalCheck)
		if leading && (!same || retryRefused) || renewed && len(d.stored.Webhooks) > 0 {
			drafts = append(drafts, d)
		}

		everWritten := metav1.HasAnnotation(d.stored.ObjectMeta, excludedAnnotation)
		state.Servable = state.Servable && everWritten && trusted && (same || d.answers(wanted, r.gateway))
		state.Current = state.Current && same
		state.trusted = state.trusted && trusted
		state.Paused = state.Paused || isPaused(d.stored)
		maps.Copy(state.Refused, d.refused)
	}
	if state.Current {
		state.Servable, state.Err = true, nil
	}
	return drafts
}
