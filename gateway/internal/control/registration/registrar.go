package registration

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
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
)

// State compares the stored registration with the one that this replica wants.
type State struct {
	// Current: they are the same.
	Current bool
	// Servable: it calls only what this replica can answer. A replica with other
	// settings than the writer's gets this far, so that a rollout can go on.
	Servable bool
	Paused   bool
	// Err is why the last write failed.
	Err error

	revision int
	caBundle []byte
}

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

	leading atomic.Bool
	state   atomic.Pointer[State]
	wake    watch.Notifier

	// Only Run uses these.
	stores    map[configurationType]*watch.Store[configuration]
	nextWrite time.Time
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
	return state.Current && bytes.Equal(state.caBundle, caBundle)
}

// Lead makes this replica the writer until the context ends.
func (r *Registrar) Lead(ctx context.Context) {
	r.leading.Store(true)
	r.wake.Notify()
	<-ctx.Done()
	r.leading.Store(false)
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
	watch.Follow(ctx, func() time.Duration {
		if r.reconcile(ctx).Current {
			return 0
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
	writes := r.compare(wanted.webhooks, state)
	due := edited || state.Paused != before.Paused || time.Now().After(r.nextWrite)
	if len(writes) > 0 && due && r.leading.Load() {
		state.Err = r.write(ctx, writes)
	}
	r.announce(before, state)
	return state
}

// compare fills in state, and returns the configurations that need writing.
func (r *Registrar) compare(webhooks []*Webhook, state *State) map[configurationType]*configuration {
	writes := map[configurationType]*configuration{}
	state.Servable = true
	for t, store := range r.stores {
		stored := store.Get(r.gateway.Name)
		if stored == nil {
			stored = new(configuration)
		}
		desired := t.desired(stored, webhooks, r.gateway, state.caBundle)
		if !sameConfiguration(stored, desired) {
			writes[t] = desired
		}
		state.Servable = state.Servable && answerable(stored, desired)
		state.Paused = state.Paused || isPaused(stored)
	}
	if state.Current = len(writes) == 0; state.Current {
		state.Err = nil
	} else if r.leading.Load() {
		state.Servable = false // the writer need not settle for less
	}
	return writes
}

func (r *Registrar) write(ctx context.Context, writes map[configurationType]*configuration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for t, desired := range writes {
		err = errors.Join(err, t.write(ctx, r.client, desired))
	}
	if apierrors.IsConflict(err) { // the watch is about to bring the newer version
		r.nextWrite = time.Time{}
		return nil
	}
	if r.nextWrite = time.Now().Add(retryInterval); err != nil && !errors.Is(err, context.Canceled) {
		r.log.Error("registration failed", "error", err)
	}
	return err
}

func (r *Registrar) announce(before, state *State) {
	r.state.Store(state)
	if state.Current != before.Current || state.Paused != before.Paused || (state.Err == nil) != (before.Err == nil) {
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
