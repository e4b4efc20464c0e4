package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	certutil "k8s.io/client-go/util/cert"
)

const fileInterval = 2 * time.Second

// Files names the PEM files of a serving certificate that someone else renews.
// Without CA, the API server is told to trust the certificates in Cert.
type Files struct {
	Cert, Key, CA string
}

func (f Files) read() (*identity, error) {
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("a serving certificate needs both a certificate file and a key file")
	}
	chain, err := readCertificates(f.Cert)
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(f.Key)
	if err != nil {
		return nil, err
	}
	leaf, err := parseKeyPair(bundleOf(chain), withoutBOM(key))
	if err != nil {
		return nil, fmt.Errorf("%s with %s: %w", f.Cert, f.Key, err)
	}
	caFile := cmp.Or(f.CA, f.Cert)
	roots, err := readCertificates(caFile)
	if err != nil {
		return nil, err
	}
	if err := leaf.verify(roots...); err != nil {
		return nil, fmt.Errorf("%s, checked against %s: %w", f.Cert, caFile, err)
	}
	return &identity{leaf, roots}, nil
}

func readCertificates(path string) ([]*x509.Certificate, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	certificates, err := certutil.ParseCertsPEM(withoutBOM(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return certificates, nil
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

func (s *Store) readClientCAs() error {
	if s.options.ClientCAFile == "" {
		return nil
	}
	roots, err := readCertificates(s.options.ClientCAFile)
	if err == nil {
		s.clientCAs.Store(poolOf(roots...))
	}
	return err
}

func (s *Store) followFiles(ctx context.Context, registered Registered) {
	var handover handover
	var reported string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := errors.Join(s.readClientCAs(), s.reloadServing(ctx, &handover, registered))
		if err != nil && err.Error() != reported {
			s.options.Log.Error("certificate files refused; the last good ones stay in force", "error", err)
		}
		reported = fmt.Sprint(err)
	}, min(fileInterval, s.options.Overlap/4))
}

// handover is a change of authority in the files. The certificate and its
// authority change together there, but the API server must learn of the
// authority first, and other replicas see the new files later.
type handover struct {
	to         []*x509.Certificate
	began      time.Time
	registered bool
}

func (s *Store) reloadServing(ctx context.Context, h *handover, registered Registered) error {
	old := s.mounted.Load()
	if old == nil {
		return nil
	}
	fresh, err := s.options.Files.read()
	if err != nil {
		return err
	}
	if sameCertificates(fresh.roots, old.roots) {
		*h = handover{}
	} else {
		if !sameCertificates(fresh.roots, h.to) {
			*h = handover{to: fresh.roots, began: time.Now(), registered: registered == nil}
		}
		if time.Since(h.began) < s.options.Overlap {
			fresh = h.overlap(old, fresh)
			// Acted on at the next reading, when every API server has seen it.
			h.registered = h.registered || registered.carries(ctx, bundleOf(fresh.roots))
		}
	}
	if !fresh.leaf.Leaf.Equal(old.leaf.Leaf) || !sameCertificates(fresh.roots, old.roots) {
		s.mounted.Store(fresh)
		s.Changed.Notify()
		s.options.Log.Info("certificate files loaded", "expires", fresh.leaf.Leaf.NotAfter, "authorities", len(fresh.roots))
	}
	return nil
}

// overlap trusts the authorities of both identities, and serves the old
// certificate for as long as the API server may know only that one's.
func (h *handover) overlap(old, fresh *identity) *identity {
	both := &identity{fresh.leaf, slices.Clone(old.roots)}
	for _, root := range fresh.roots {
		if !slices.ContainsFunc(both.roots, root.Equal) {
			both.roots = append(both.roots, root)
		}
	}
	if !h.registered && old.leaf.verify(old.roots...) == nil {
		both.leaf = old.leaf
	}
	return both
}
