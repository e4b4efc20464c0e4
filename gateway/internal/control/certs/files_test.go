package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func authority(t *testing.T) *keyPair {
	ca, err := newAuthority("test", time.Now(), 48*time.Hour)
	require.NoError(t, err)
	return ca
}

func filesIn(dir string) Files {
	return Files{Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key"), CA: filepath.Join(dir, "ca.crt")}
}

func write(t *testing.T, path string, content []byte) {
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func renew(t *testing.T, files Files, ca *keyPair) *keyPair {
	leaf, err := issue(ca, x509.ExtKeyUsageServerAuth, gatewayHost)
	require.NoError(t, err)
	write(t, files.Cert, leaf.certPEM)
	write(t, files.Key, leaf.keyPEM)
	write(t, files.CA, ca.certPEM)
	return leaf
}

func TestFilesAreReloadedAndTheLastGoodOnesKept(t *testing.T) {
	files, ca := filesIn(t.TempDir()), authority(t)
	renew(t, files, ca)
	store := open(t, Options{Files: files})
	server := store.ServerTLS()
	require.NoError(t, handshake(calling(t, store, guardHost, nil), deciderOf(t, store, guardHost)))
	_, expiry := store.Expiry()
	assert.Equal(t, ca.Leaf.NotAfter, expiry)

	write(t, files.Key, []byte("half written"))
	require.ErrorContains(t, store.reloadServing(t.Context(), &handover{}, always), files.Key)
	require.NoError(t, handshake(trusting(ca.certPEM, gatewayHost), server))

	renewed := renew(t, files, ca)
	run(t, store, always)
	require.Eventually(t, func() bool { return store.serving().leaf.Leaf.Equal(renewed.Leaf) }, patience, poll)
	assert.NoError(t, handshake(trusting(ca.certPEM, gatewayHost), server))
	assert.Equal(t, ca.certPEM, store.CABundle())
}

func TestANewAuthorityInFilesIsRegisteredBeforeItIsUsed(t *testing.T) {
	files, old, fresh := filesIn(t.TempDir()), authority(t), authority(t)
	renew(t, files, old)
	store := open(t, Options{Files: files})
	changed := store.CABundle()
	var carried atomic.Bool
	var h handover
	reload := func() {
		for range 2 {
			require.NoError(t, store.reloadServing(t.Context(), &h, func(context.Context, []byte) bool { return carried.Load() }))
		}
	}

	renew(t, files, fresh)
	reload()
	assert.NotEqual(t, changed, store.CABundle())
	assert.Equal(t, string(old.certPEM)+string(fresh.certPEM), string(store.CABundle()))
	assert.NoError(t, handshake(trusting(old.certPEM, gatewayHost), store.ServerTLS()))

	carried.Store(true)
	reload()
	assert.NoError(t, handshake(trusting(fresh.certPEM, gatewayHost), store.ServerTLS()))
	assert.Contains(t, string(store.CABundle()), string(old.certPEM), "other replicas may still serve the old one")

	h.began = h.began.Add(-defaultOverlap)
	reload()
	assert.Equal(t, fresh.certPEM, store.CABundle())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	files, ca := filesIn(t.TempDir()), authority(t)
	leaf := renew(t, files, ca)
	for path, content := range map[string][]byte{files.Cert: leaf.certPEM, files.Key: leaf.keyPEM, files.CA: ca.certPEM} {
		write(t, path, append([]byte("\ufeff"), bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))...))
	}
	assert.Equal(t, ca.certPEM, open(t, Options{Files: files}).CABundle())

	// One file for both and no CA: the key must not reach the bundle.
	write(t, files.Cert, append(leaf.keyPEM, leaf.certPEM...))
	store := open(t, Options{Files: Files{Cert: files.Cert, Key: files.Cert}})
	assert.Equal(t, leaf.certPEM, store.CABundle())
	assert.NoError(t, handshake(trusting(store.CABundle(), gatewayHost), store.ServerTLS()))
}

func TestBadFilesAreNamed(t *testing.T) {
	expired, err := newAuthority("test", time.Now().Add(-2*time.Hour), time.Hour)
	require.NoError(t, err)
	for want, spoil := range map[string]func(*Files){
		"both a certificate file and a key file": func(f *Files) { f.Key = "" },
		"tls.crt: no such file":                  func(f *Files) { require.NoError(t, os.Remove(f.Cert)) },
		"ca.crt: data does not contain":          func(f *Files) { write(t, f.CA, nil) },
		"tls.key: tls: private key does not":     func(f *Files) { write(t, f.Key, expired.keyPEM) },
		"ca.crt: x509: certificate signed by":    func(f *Files) { write(t, f.CA, authority(t).certPEM) },
		"certificate has expired":                func(f *Files) { renew(t, *f, expired) },
	} {
		files := filesIn(t.TempDir())
		renew(t, files, authority(t))
		spoil(&files)
		_, err := Open(t.Context(), Options{Files: files})
		assert.ErrorContains(t, err, want)
	}
}

func TestTheAPIServersCertificateIsCheckedAgainstTheCurrentFile(t *testing.T) {
	path, first, second := filepath.Join(t.TempDir(), "client-ca.crt"), authority(t), authority(t)
	write(t, path, first.certPEM)
	store := open(t, Options{ClientCAFile: path, Overlap: time.Second})
	server := store.ServerTLS()
	from := func(ca *keyPair) *tls.Config {
		leaf, err := issue(ca, x509.ExtKeyUsageClientAuth, "apiserver")
		require.NoError(t, err)
		client := trusting(store.CABundle(), gatewayHost)
		client.Certificates = []tls.Certificate{leaf.Certificate}
		return client
	}
	former, latter := from(first), from(second)
	assert.NoError(t, handshake(former, server))
	assert.ErrorContains(t, handshake(latter, server), "unknown authority")
	assert.ErrorContains(t, handshake(trusting(store.CABundle(), gatewayHost), server), "didn't provide a certificate")

	write(t, path, second.certPEM)
	run(t, store, nil)
	require.Eventually(t, func() bool { return handshake(latter, server) == nil }, patience, poll)
	assert.ErrorContains(t, handshake(former, server), "unknown authority")
}
