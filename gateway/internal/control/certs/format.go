package certs

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RotateAnnotation asks for a rotation, whatever its value. It goes on the
// gateway's Secret, and is removed when the rotation begins.
const RotateAnnotation = "postern.dev/rotate"

// The Secret holds PEM under the keys SLOT-ROLE-ca.crt and SLOT-ROLE-ca.key.
// Every later release must be able to open this format.
const (
	formatAnnotation = "postern.dev/format"
	formatVersion    = "1"
)

// decodeKeyring leaves out what it cannot read, and reports whether it read all.
func decodeKeyring(secret *corev1.Secret) (ring keyring, intact bool, err error) {
	if version, ok := secret.Annotations[formatAnnotation]; ok && version != formatVersion {
		return ring, false, fmt.Errorf("it has format %q and this release reads only %q: upgrade Postern, or remove the annotation %s to start afresh",
			version, formatVersion, formatAnnotation)
	}
	_, ring.requested = secret.Annotations[RotateAnnotation]
	intact = true
	for name, slot := range ring.slots() {
		webhook, webhookErr := decodeAuthority(secret, name+"-webhook")
		decider, deciderErr := decodeAuthority(secret, name+"-decider")
		switch {
		case webhookErr == nil && deciderErr == nil:
			*slot = &generation{webhook, decider}
		case !errors.Is(webhookErr, errAbsent) || !errors.Is(deciderErr, errAbsent):
			intact = false
		}
	}
	return ring, intact && ring.current != nil, nil
}

var errAbsent = errors.New("absent")

func decodeAuthority(secret *corev1.Secret, prefix string) (*keyPair, error) {
	cert, key := secret.Data[prefix+"-ca.crt"], secret.Data[prefix+"-ca.key"]
	if cert == nil && key == nil {
		return nil, errAbsent
	}
	authority, err := parseKeyPair(cert, key)
	if err == nil && !authority.Leaf.IsCA {
		return nil, errors.New("not a CA")
	}
	return authority, err
}

// encodeKeyring returns a copy of secret that holds ring. Other keys are kept.
func encodeKeyring(secret *corev1.Secret, ring keyring) *corev1.Secret {
	secret = secret.DeepCopy()
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, formatAnnotation, formatVersion)
	if !ring.requested {
		delete(secret.Annotations, RotateAnnotation)
	} else if !metav1.HasAnnotation(secret.ObjectMeta, RotateAnnotation) {
		secret.Annotations[RotateAnnotation] = "restored"
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for name, slot := range ring.slots() {
		var held generation
		if *slot != nil {
			held = **slot
		}
		encodeAuthority(secret, name+"-webhook", held.webhook)
		encodeAuthority(secret, name+"-decider", held.decider)
	}
	return secret
}

func encodeAuthority(secret *corev1.Secret, prefix string, authority *keyPair) {
	if authority == nil {
		delete(secret.Data, prefix+"-ca.crt")
		delete(secret.Data, prefix+"-ca.key")
		return
	}
	secret.Data[prefix+"-ca.crt"], secret.Data[prefix+"-ca.key"] = authority.certPEM, authority.keyPEM
}
