//go:build e2e

package certs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
)

func errorsInstruct(t *testing.T, n namespace) {
	options := n.install()
	options.Hosts = []string{gatewayHost}
	store, guard := open(t, options), DeciderSecret{Namespace: n.name, Service: "guard", Name: "guard-postern-tls"}
	assert.ErrorContains(t, store.FillSecret(t.Context(), n.gateway, guard), "a Role in "+n.name+" with the verbs get and update on secrets named guard-postern-tls")
	n.grant("guard-postern-tls", "get", "update")
	assert.ErrorContains(t, store.FillSecret(t.Context(), n.gateway, guard), "kubectl -n "+n.name+" create secret generic guard-postern-tls")

	n.remove(ownSecret)
	_, err := Open(t.Context(), options)
	assert.ErrorContains(t, err, "kubectl -n "+n.name+" create secret generic "+ownSecret)
}

func ownership(t *testing.T, n namespace) {
	const name = "guard-postern-tls"
	store, guard := open(t, n.install()), n.installGuard()
	foreign, _, err := certutil.GenerateSelfSignedCertKey(guard.Host(), nil, nil)
	require.NoError(t, err)
	fillAs := func(store *Store, host string) func(*corev1.Secret) {
		return func(s *corev1.Secret) {
			s.Data = nil
			_, err := store.issued.Load().fill(s, host)
			require.NoError(t, err)
		}
	}
	for what, c := range map[string]struct {
		change  func(*corev1.Secret)
		refusal string
	}{
		"emptied":            {change: func(s *corev1.Secret) { s.Data = nil }},
		"placeholders":       {change: func(s *corev1.Secret) { s.Annotations, s.Data = nil, map[string][]byte{"tls.crt": {}, "tls.key": {}} }},
		"garbled":            {change: func(s *corev1.Secret) { s.Data["tls.crt"] = []byte("x") }},
		"annotation lost":    {change: func(s *corev1.Secret) { s.Annotations = nil }},
		"an earlier install": {change: fillAs(open(t, Options{}), guard.Host())},
		"another Service's":  {fillAs(store, "other.db.svc"), "holds the certificate of other.db.svc"},
		"taken over":         {func(s *corev1.Secret) { s.Data["tls.crt"] = foreign }, "did not write"},
		"a password":         {func(s *corev1.Secret) { s.Annotations, s.Data = nil, map[string][]byte{"password": []byte("x")} }, "did not write"},
	} {
		n.edit(name, fillAs(store, guard.Host()))
		n.edit(name, c.change)
		before := n.get(name)
		err := store.FillSecret(t.Context(), n.gateway, guard)
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal, what)
			assert.Equal(t, before, n.get(name), what)
			continue
		}
		require.NoError(t, err, what)
		assert.NoError(t, handshake(calling(t, store, guard.Host(), nil), mounted(t, n.get(name))), what)
	}
}
