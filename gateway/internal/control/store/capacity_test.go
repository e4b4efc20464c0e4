package store

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
)

func guard(number int, selectorKey string) string {
	return fmt.Sprintf(`{apiVersion: postern.dev/v1alpha1, kind: Decider, metadata: {name: d%d}, spec: {handler: eviction-guard,
  namespaceSelector: {matchLabels: {%s: a}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]}}`, number, selectorKey)
}

func TestTooManyDecidersInFiles(t *testing.T) {
	load := func(count int, key func(int) string) error {
		var manifests []string
		for i := range count {
			manifests = append(manifests, guard(i, key(i)))
		}
		file := filepath.Join(t.TempDir(), "deciders.yaml")
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(manifests, "\n---\n")), 0o600))
		_, err := Load(file)
		return err
	}
	same, distinct := func(int) string { return "team" }, func(i int) string { return fmt.Sprint("team", i) }
	assert.NoError(t, load(1000, same))
	assert.ErrorContains(t, load(1001, same), "deciders.yaml: there are more than 1000 Deciders")
	assert.NoError(t, load(1000, distinct))
}

func TestTooManyDecidersInAClusterCostOnlyTheNewest(t *testing.T) {
	var objects []*unstructured.Unstructured
	for i := range 1002 {
		object := new(unstructured.Unstructured)
		require.NoError(t, yaml.Unmarshal([]byte(guard(i, "team")), &object.Object))
		object.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(i), 0)))
		objects = append(objects, object)
	}
	var inForce, refused int
	c := &Cluster{log: slog.New(slog.DiscardHandler), apply: func(deciders []*pipeline.Decider, n int) { inForce, refused = len(deciders), n }}
	leftOut := func() (names []string) {
		for _, stored := range c.List() {
			if stored.InForce == nil && stored.Refused != nil {
				names = append(names, stored.Object.GetName())
			}
		}
		return names
	}

	c.update(objects)
	assert.Equal(t, []int{1000, 2}, []int{inForce, refused})
	assert.ElementsMatch(t, []string{"d1000", "d1001"}, leftOut())
	c.update(objects[1:])
	assert.Equal(t, []int{1000, 1}, []int{inForce, refused})
	assert.Equal(t, []string{"d1001"}, leftOut())
}

func TestMutatorsThatCannotShareWebhooksAreRefused(t *testing.T) {
	var manifests []string
	for i := range 1000 {
		fields := fmt.Sprintf("spec: {phase: Mutate, priority: %d, failurePolicy: %s, ", i, []string{"Fail", "Ignore"}[i%2])
		manifests = append(manifests, strings.Replace(guard(i, "team"), "spec: {", fields, 1))
	}
	file := filepath.Join(t.TempDir(), "deciders.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.Join(manifests, "\n---\n")), 0o600))
	_, err := Load(file)
	assert.ErrorContains(t, err, "too large to store")
}
