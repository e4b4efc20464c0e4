//go:build e2e

package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
)

const overlap = time.Minute

// pass moves a fake clock on, a timer's interval at a time, each time that both replicas wait.
func pass(t *testing.T, clock *clocktesting.FakeClock, duration time.Duration) {
	for range duration / (overlap / 4) {
		require.Eventually(t, func() bool { return clock.Waiters() == 2 }, patience, poll)
		clock.Step(overlap / 4)
	}
	require.Eventually(t, func() bool { return clock.Waiters() == 2 }, patience, poll)
}

func replicasAgree(t *testing.T, n namespace) {
	// Nothing is installed, so they race to create the Secret.
	stores := make([]*Store, 4)
	errs := make([]error, len(stores))
	var group sync.WaitGroup
	for i := range stores {
		group.Go(func() {
			stores[i], errs[i] = Open(t.Context(), Options{Hosts: []string{gatewayHost}, Secret: Secret{n.admin, n.name, ownSecret}})
		})
	}
	group.Wait()
	for i, store := range stores {
		require.NoError(t, errs[i])
		assert.NoError(t, handshake(trusting(n.stored().current.webhook.certPEM, gatewayHost), store.ServerTLS()))
	}
}

func steadyState(t *testing.T, n namespace) {
	options, guard := n.install(), n.installGuard()
	clock := clocktesting.NewFakeClock(time.Now())
	options.Overlap, options.Clock = overlap, clock
	first := open(t, options)
	require.NoError(t, first.FillSecret(t.Context(), n.gateway, guard))
	own, team, changed := n.get(ownSecret), n.get("guard-postern-tls"), first.issued.Load()

	options.Hosts = []string{"renamed.example"}
	second := open(t, options)
	assert.NoError(t, handshake(trusting(first.CABundle(), "renamed.example"), second.ServerTLS()))
	run(t, first, always)
	run(t, second, always)
	pass(t, clock, 3*overlap)
	require.NoError(t, second.FillSecret(t.Context(), n.gateway, guard))

	assert.Equal(t, own, n.get(ownSecret))
	assert.Equal(t, team, n.get("guard-postern-tls"))
	assert.Same(t, changed, first.issued.Load())
}

// rotation plays the registration and a kubelet that lags one whole step.
func rotation(t *testing.T, n namespace) {
	options, guard := n.install(), n.installGuard()
	clock := clocktesting.NewFakeClock(time.Now())
	options.Overlap, options.Clock = overlap, clock
	replicas := []*Store{open(t, options), open(t, options)}
	leader := replicas[0]
	var servers, clients []*tls.Config
	var mayProceed atomic.Pointer[issued]
	for _, replica := range replicas {
		servers, clients = append(servers, replica.ServerTLS()), append(clients, calling(t, replica, guard.Host(), nil))
	}
	run(t, leader, func(context.Context, []byte) bool { return mayProceed.Load() == leader.issued.Load() })
	run(t, replicas[1], func(context.Context, []byte) bool { return false })

	var apiServer, pod *tls.Config
	catchUp := func() {
		require.NoError(t, leader.FillSecret(t.Context(), n.gateway, guard))
		apiServer, pod = trusting(leader.CABundle(), gatewayHost), mounted(t, n.get("guard-postern-tls"))
	}
	check := func() {
		for i := range replicas {
			require.NoError(t, handshake(apiServer, servers[i]))
			require.NoError(t, handshake(clients[i], pod))
		}
	}
	checkUntil := func(reached func(keyring) bool) {
		for deadline := time.Now().Add(patience); !reached(leader.issued.Load().ring) || !reached(replicas[1].issued.Load().ring); pass(t, clock, overlap/4) {
			require.True(t, time.Now().Before(deadline), "the rotation is stuck")
			check()
		}
		check()
	}
	catchUp()
	oldAPIServer, oldPod := apiServer, pod

	n.requestRotation()
	checkUntil(func(k keyring) bool { return k.next != nil })
	pass(t, clock, 3*overlap)
	require.NotNil(t, n.stored().next, "it must wait for the registration")
	catchUp()
	allowed := clock.Now()
	mayProceed.Store(leader.issued.Load())
	checkUntil(func(k keyring) bool { return k.previous != nil })
	assert.GreaterOrEqual(t, clock.Since(allowed), overlap)
	assert.NoError(t, handshake(clients[0], oldPod), "a decider that missed the first step")

	catchUp()
	mayProceed.Store(leader.issued.Load())
	checkUntil(func(k keyring) bool { return !k.rotating() })
	catchUp()
	check()

	assert.Error(t, handshake(oldAPIServer, servers[0]))
	assert.Error(t, handshake(clients[0], oldPod))
	assert.Equal(t, 1, bytes.Count(leader.CABundle(), []byte("BEGIN")))
	assert.Len(t, n.get(ownSecret).Data, 4)
	assert.NotContains(t, n.get(ownSecret).Annotations, RotateAnnotation)
}

func restarts(t *testing.T, n namespace) {
	options := n.install()
	before := open(t, options)
	original := before.CABundle()
	n.requestRotation()
	require.NoError(t, handshake(trusting(original, gatewayHost), open(t, options).ServerTLS()))
	for range 2 {
		require.True(t, n.stored().rotating())
		after := open(t, options)
		registered := after.CABundle()
		_, err := after.syncSecret(t.Context(), func(keyring) bool { return true })
		require.NoError(t, err)
		require.NoError(t, handshake(trusting(registered, gatewayHost), open(t, options).ServerTLS()))
	}
	assert.False(t, n.stored().rotating())
	assert.NotEqual(t, original, n.stored().current.webhook.certPEM)
}

func mendsAtStart(t *testing.T, n namespace) {
	options := n.install()
	aged := func(days int) *generation {
		g, err := newGeneration(time.Now().AddDate(0, 0, -days), storedLifetime)
		require.NoError(t, err)
		return g
	}
	young, old, expired := aged(230), aged(250), aged(400)
	for name, c := range map[string]struct {
		ring     keyring
		garble   string
		kept     *generation
		rotating bool
	}{
		"empty":                  {},
		"young":                  {ring: keyring{current: young}, kept: young},
		"due":                    {ring: keyring{current: old}, kept: old, rotating: true},
		"expired":                {ring: keyring{current: expired}},
		"expired during a wait":  {ring: keyring{current: expired, next: young}, kept: young},
		"all expired":            {ring: keyring{current: expired, next: expired}},
		"previous expired":       {ring: keyring{previous: expired, current: young}, kept: young},
		"garbled":                {ring: keyring{current: young}, garble: "current-decider-ca.key"},
		"garbled during a wait":  {ring: keyring{current: old, next: young}, garble: "current-webhook-ca.crt", kept: young},
		"the next one's garbled": {ring: keyring{current: young, next: young}, garble: "next-webhook-ca.key", kept: young},
	} {
		n.edit(ownSecret, func(s *corev1.Secret) {
			s.Data = encodeKeyring(s, c.ring).Data
			s.Data["note"] = []byte("someone else's")
			if c.garble != "" {
				s.Data[c.garble] = []byte("garbage")
			}
		})
		store := open(t, options)
		stored := n.stored()
		assert.NoError(t, handshake(trusting(stored.current.webhook.certPEM, gatewayHost), store.ServerTLS()), name)
		assert.NoError(t, handshake(calling(t, store, guardHost, nil), deciderOf(t, store, guardHost)), name)
		assert.Equal(t, c.rotating, stored.rotating(), name)
		assert.Contains(t, n.get(ownSecret).Data, "note", name)
		if c.kept != nil {
			assert.Equal(t, c.kept.webhook.certPEM, stored.current.webhook.certPEM, name)
		}
	}
}

func restores(t *testing.T, n namespace) {
	options := n.install()
	store := open(t, options)
	original := store.CABundle()
	run(t, store, func(context.Context, []byte) bool { return false })
	for name, spoil := range map[string]func(){
		"emptied": func() { n.edit(ownSecret, func(s *corev1.Secret) { s.Data = nil }) },
		"garbled": func() { n.edit(ownSecret, func(s *corev1.Secret) { s.Data["current-webhook-ca.key"] = []byte("x") }) },
		"deleted": func() { n.remove(ownSecret); n.create(ownSecret, nil) },
	} {
		spoil()
		require.Eventually(t, func() bool {
			ring, intact, _ := decodeKeyring(n.get(ownSecret))
			return intact && ring.next != nil && store.issued.Load().ring.next != nil
		}, patience, poll, name)
		assert.NoError(t, handshake(trusting(original, gatewayHost), store.ServerTLS()), name)
		assert.NoError(t, handshake(trusting(original, gatewayHost), open(t, options).ServerTLS()), name)
	}
}

func laterFormat(t *testing.T, n namespace) {
	options := n.install()
	options.Hosts = []string{gatewayHost}
	open(t, options)
	n.edit(ownSecret, func(s *corev1.Secret) { s.Annotations[formatAnnotation] = "2" })
	before := n.get(ownSecret)
	_, err := Open(t.Context(), options)
	assert.ErrorContains(t, err, "upgrade Postern")
	assert.Equal(t, before, n.get(ownSecret))
}
