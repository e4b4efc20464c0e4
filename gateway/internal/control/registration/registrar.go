package registration

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"

	"github.com/postern-dev/postern/gateway/internal/admission/watch"
	"github.com/postern-dev/postern/gateway/internal/control/certs"
)

const (
	// headStart lets the other replicas learn of a change before its paths are called.
	headStart = 200 * time.Millisecond
	// followUp is how long API servers get to act on a configuration they have stored.
	followUp = time.Second
	// retryInterval paces failed writes, and any tug of war with another writer.
	retryInterval = 2 * time.Second
	writeTimeout  = 10 * time.Second
	// lookInterval notices what runs out by itself: the bundle of another replica, or a refusal.
	lookInterval    = 10 * time.Second
	refusalLifetime = time.Minute
)

// Registrar keeps the two webhook configurations in step with a Planner. Every replica
// runs one and watches; only the leader writes. Nothing is removed at shutdown.
type Registrar struct {
	// Changed tells of a State that is news to a Decider's status.
	Changed watch.Notifier

	client       dynamic.Interface
	gateway      Gateway
	planner      *Planner
	certificates *certs.Store
	log          *slog.Logger

	leading, hasLeader atomic.Bool
	state              atomic.Pointer[State]
	wake               watch.Notifier

	// Only Run uses these.
	stores                                   map[configurationType]*watch.Store[configuration]
	nextWrite, nextRefusalCheck, lastTrusted time.Time
}

// NewRegistrar returns a Registrar that does not lead yet.
func NewRegistrar(client dynamic.Interface, gateway Gateway, planner *Planner, certificates *certs.Store, log *slog.Logger) *Registrar {
	r := &Registrar{client: client, gateway: gateway, planner: planner, certificates: certificates, log: log}
	r.state.Store(new(State))
	return r
}

// State returns the latest comparison.
func (r *Registrar) State() State {
	state := *r.state.Load()
	state.Current = state.Current && state.revision == r.planner.current.Load().revision
	return state
}

// Carries reports whether the API server has been told to trust a bundle.
func (r *Registrar) Carries(_ context.Context, caBundle []byte) bool {
	state := r.state.Load()
	return state.trusted && bytes.Equal(state.caBundle, caBundle)
}

// Lead makes this replica the writer until the context ends.
func (r *Registrar) Lead(ctx context.Context) {
	r.leading.Store(true)
	r.wake.Notify()
	<-ctx.Done()
	r.leading.Store(false)
}

// SawLeader says that some replica holds the Lease. Until one does, nobody registers.
func (r *Registrar) SawLeader() {
	r.hasLeader.Store(true)
	r.wake.Notify()
}

// Run compares, and writes if it leads, until the context ends. Call it once the
// Deciders are fully known: an empty registration would switch every guard off.
func (r *Registrar) Run(ctx context.Context) {
	r.stores = map[configurationType]*watch.Store[configuration]{}
	for _, t := range configurationTypes() {
		r.stores[t] = watch.Start(ctx, r.client.Resource(t.resource()), watch.Named(r.gateway.Name), watch.As[configuration], &r.wake)
		if !r.stores[t].Synced(ctx) {
			return
		}
	}
	r.lastTrusted = time.Now()
	watch.Follow(ctx, func() time.Duration {
		if r.reconcile(ctx).Current {
			return lookInterval
		}
		return retryInterval / 4
	}, &r.planner.Changed, &r.certificates.Changed, &r.wake)
}

func (r *Registrar) reconcile(ctx context.Context) *State {
	wanted, before := r.planner.current.Load(), r.state.Load()
	state := &State{revision: wanted.revision, caBundle: r.certificates.CABundle(), Err: before.Err}
	edited := state.revision != before.revision || !bytes.Equal(state.caBundle, before.caBundle)
	if edited && before.revision > 0 && r.leading.Load() {
		time.Sleep(headStart)
	}
	if edited {
		r.nextRefusalCheck = time.Time{}
	}
	if edited || before.trusted {
		r.lastTrusted = time.Now()
	}
	drafts := r.compare(wanted, state)
	if due := edited || state.Paused != before.Paused || time.Now().After(r.nextWrite); due && len(drafts) > 0 {
		state.Err = r.write(ctx, drafts, wanted)
	}
	r.announce(before, state)
	return state
}

func (r *Registrar) write(ctx context.Context, drafts []draft, wanted *plan) (err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for _, d := range drafts {
		err = errors.Join(err, r.writeOne(ctx, d, wanted))
	}
	if apierrors.IsConflict(err) { // the watch is about to bring the newer version
		r.nextWrite = time.Time{}
		return nil
	}
	r.nextWrite, r.nextRefusalCheck = time.Now().Add(retryInterval), time.Now().Add(refusalLifetime)
	if err != nil && !errors.Is(err, context.Canceled) {
		r.log.Error("registration failed", "error", err)
	}
	return err
}

func (r *Registrar) writeOne(ctx context.Context, d draft, wanted *plan) (err error) {
	if !r.leading.Load() { // the leader does the rest
		asking := d.stored.DeepCopy()
		annotate(asking, bundlesAnnotation, d.bundles)
		return d.write(ctx, r.client, asking)
	}
	d.refused = nil
	if err = d.write(ctx, r.client, d.desired(wanted, r.gateway)); !isRefusal(err) {
		return err
	}
	if d.refused, _ = r.findRefusals(ctx, d, wanted); len(d.refused) == 0 {
		return err
	}
	r.log.Error("the API server refuses to register some Deciders", "deciders", slices.Sorted(maps.Keys(d.refused)))
	return d.write(ctx, r.client, d.desired(wanted, r.gateway))
}

func (r *Registrar) announce(before, state *State) {
	r.state.Store(state)
	if state.Current != before.Current || state.Paused != before.Paused || (state.Err == nil) != (before.Err == nil) || !maps.Equal(state.Refused, before.Refused) {
		r.Changed.Notify()
	}
	if state.Paused && !before.Paused {
		r.log.Warn("paused: no request is reviewed until `postern resume`")
	}
	if state.Current && (!before.Current || before.revision != state.revision) {
		r.log.Info("registration is current")
		time.AfterFunc(followUp, func() { r.planner.settle(state.revision) })
	}
}
