package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
)

const (
	// issuedForAnnotation marks a Secret that the gateway filled, with the host name.
	issuedForAnnotation = "postern.dev/issued-for"
	caKey               = "ca.crt"
)

// DeciderSecret names a team's Service and the Secret beside it.
type DeciderSecret struct {
	Namespace, Service, Name string
}

// Host is the only name that the decider's certificate is valid for.
func (d DeciderSecret) Host() string { return d.Service + "." + d.Namespace + ".svc" }

// FillSecret brings a team's existing Secret up to date with tls.crt, tls.key
// and ca.crt, and writes nothing if it is. Call it for each such Secret when
// [Store.Changed] fires, and several times per Options.Overlap. Its errors are
// fit for a Decider's status.
func (s *Store) FillSecret(ctx context.Context, client kubernetes.Interface, target DeciderSecret) error {
	name := target.Name
	secrets := client.CoreV1().Secrets(target.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		wasEmpty := len(secret.Data[corev1.TLSCertKey]) == 0
		if changed, err := s.issued.Load().fill(secret, target.Host()); !changed {
			return err
		}
		if _, err = secrets.Update(ctx, secret, metav1.UpdateOptions{}); err == nil && wasEmpty {
			s.firstFilled.Store(target, time.Now())
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("it is missing; run `kubectl -n %s create secret generic %s`, and the gateway will fill it", target.Namespace, name)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("bind the gateway's ServiceAccount to a Role in %s with the verbs get and update on secrets named %s: %w", target.Namespace, name, err)
	}
	return fmt.Errorf("the decider's Secret %s/%s: %w", target.Namespace, name, err)
}

func (i *issued) fill(secret *corev1.Secret, host string) (changed bool, err error) {
	if err := checkOwner(secret, host); err != nil {
		return false, err
	}
	authority := i.ring.current.decider
	leaf, err := parseKeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || verify([]*x509.Certificate{leaf.Leaf}, poolOf(authority.Leaf), x509.ExtKeyUsageServerAuth, host) != nil {
		if leaf, err = issue(authority, x509.ExtKeyUsageServerAuth, host); err != nil {
			return false, err
		}
	}
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], data[caKey] = leaf.certPEM, leaf.keyPEM, bundleOf(i.deciderCAs)
	changed = !maps.EqualFunc(data, secret.Data, bytes.Equal) || secret.Annotations[issuedForAnnotation] != host
	secret.Data = data
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, issuedForAnnotation, host)
	return changed, nil
}

// checkOwner accepts a Secret that is empty or that the gateway filled for host.
// A certificate speaks for itself, since annotations outlive a takeover and get
// lost in a restore; the annotation decides only when there is none to read.
func checkOwner(secret *corev1.Secret, host string) error {
	issuedFor := secret.Annotations[issuedForAnnotation]
	if chain, err := certutil.ParseCertsPEM(secret.Data[corev1.TLSCertKey]); err == nil {
		issuedFor = ""
		if leaf := chain[0]; slices.Contains(leaf.Issuer.Organization, organization) && len(leaf.DNSNames) == 1 {
			issuedFor = leaf.DNSNames[0]
		}
	}
	holdsData := slices.ContainsFunc(slices.Collect(maps.Values(secret.Data)), func(value []byte) bool { return len(value) > 0 })
	switch {
	case !holdsData || issuedFor == host:
		return nil
	case issuedFor != "":
		return fmt.Errorf("it holds the certificate of %s; give each Service its own Secret in spec.endpoint.tls.secretName", issuedFor)
	default:
		return errors.New("it holds data that the gateway did not write; name an empty Secret in spec.endpoint.tls.secretName, or set spec.endpoint.tls.caBundle to use your own certificate")
	}
}
