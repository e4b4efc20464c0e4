package certs

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// The fixture stands for Secrets in clusters: never regenerate it.
func TestFormat1StaysReadable(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1.yaml")
	require.NoError(t, err)
	var secret corev1.Secret
	require.NoError(t, yaml.UnmarshalStrict(text, &secret))

	ring, intact, err := decodeKeyring(&secret)
	require.NoError(t, err)
	require.True(t, intact)
	require.Len(t, ring.trusted(), 2)
	assert.Equal(t, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), ring.current.expiry())
	assert.Contains(t, ring.next.decider.Leaf.Subject.CommonName, "Postern decider CA")
	assert.Equal(t, &secret, encodeKeyring(&secret, ring))
}
