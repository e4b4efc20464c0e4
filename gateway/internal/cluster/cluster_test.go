package cluster

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/manifest"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func core(resource string) *pb.Resource { return &pb.Resource{Version: "v1", Resource: resource} }

func TestLiveKeepsFoundGoneAndFailedApart(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	live, err := NewLive(t.Context(), plane.Config)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return live.CachedNamespace("default") != nil }, time.Minute, 10*time.Millisecond)

	found, err := live.Get(t.Context(), core("namespaces"), "", "default")
	require.NoError(t, err)
	assert.Equal(t, "Namespace", found.Get("kind").Text())

	_, err = live.Get(t.Context(), core("pods"), "default", "nobody")
	assert.ErrorIs(t, err, admit.ErrGone)

	failed := func(resource *pb.Resource, namespace, name string) {
		t.Helper()
		_, err := live.Get(t.Context(), resource, namespace, name)
		assert.Error(t, err)
		assert.NotErrorIs(t, err, admit.ErrGone)
	}
	failed(&pb.Resource{Group: "example.com", Version: "v1", Resource: "unserved"}, "default", "a")
	failed(core("unserved"), "default", "a")
	failed(core("pods"), "default", "../../default")
	failed(core("pods"), "default", "")
	failed(core(".."), "default", "default")

	plane.APIServer.Kill()
	failed(core("pods"), "default", "nobody")
	assert.NotNil(t, live.CachedNamespace("default"))
	require.NoError(t, plane.StartAPIServer(t.Context()))
	_, err = live.Get(t.Context(), core("namespaces"), "", "default")
	assert.NoError(t, err)
}

// behind returns a Live whose Pod lookups a handler answers, as a proxy or a
// struggling API server might.
func behind(t *testing.T, pods http.HandlerFunc) *Live {
	mux := http.NewServeMux()
	mux.Handle("/api/v1/namespaces/default/pods/", pods)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	live, err := NewLive(t.Context(), &rest.Config{Host: server.URL})
	require.NoError(t, err)
	return live
}

func TestAnswersOfAProxyAreFailures(t *testing.T) {
	for _, handler := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "<html>") },
		func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"kind":`) },
	} {
		_, err := behind(t, handler).Get(t.Context(), core("pods"), "default", "a")
		assert.Error(t, err)
		assert.NotErrorIs(t, err, admit.ErrGone)
	}
}

func TestThrottledLookupIsTriedAgain(t *testing.T) {
	var tries atomic.Int32
	live := behind(t, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) == 1 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = fmt.Fprint(w, "{}")
	})
	_, err := live.Get(t.Context(), core("pods"), "default", "a")
	assert.NoError(t, err)
	assert.EqualValues(t, 2, tries.Load())
}

func TestLookupsAreBounded(t *testing.T) {
	var waiting atomic.Int32
	release := make(chan struct{})
	live := behind(t, func(w http.ResponseWriter, _ *http.Request) {
		waiting.Add(1)
		<-release
		_, _ = fmt.Fprint(w, "{}")
	})
	var lookups sync.WaitGroup
	for range maxLookups {
		lookups.Go(func() {
			_, err := live.Get(t.Context(), core("pods"), "default", "a")
			assert.NoError(t, err)
		})
	}
	require.Eventually(t, func() bool { return waiting.Load() == maxLookups }, time.Minute, time.Millisecond)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := live.Get(ctx, core("pods"), "default", "a")
	assert.ErrorContains(t, err, "too many lookups")
	close(release)
	lookups.Wait()
}

func TestReadyAddresses(t *testing.T) {
	var service corev1.Service
	require.NoError(t, yaml.UnmarshalStrict([]byte(`spec: {ports: [{name: web, port: 80, protocol: TCP}, {name: grpc, port: 9443, protocol: TCP}]}`), &service))
	var slices []*discoveryv1.EndpointSlice
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
- ports: [{name: web, port: 8080}, {name: grpc, port: 9000}]
  endpoints:
  - {addresses: [192.0.2.2], conditions: {ready: true}}
  - {addresses: [192.0.2.1]}
  - {addresses: [192.0.2.3], conditions: {ready: false, serving: true, terminating: true}}
- ports: [{name: grpc, port: 9000}]
  endpoints: [{addresses: [192.0.2.1]}, {addresses: ["2001:db8::1"]}]
- ports: [{name: web, port: 8080}]
  endpoints: [{addresses: [192.0.2.4]}]
`), &slices))
	assert.Equal(t, []string{"192.0.2.1:9000", "192.0.2.2:9000", "[2001:db8::1]:9000"}, readyAddresses(&service, 9443, slices))
	assert.Empty(t, readyAddresses(&service, 1, slices))
	assert.Empty(t, readyAddresses(nil, 9443, slices))
}

func files(t *testing.T, text string) (*Files, error) {
	documents, err := manifest.Read("objects.yaml", strings.NewReader(text))
	require.NoError(t, err)
	return NewFiles(documents)
}

func TestFiles(t *testing.T) {
	f, err := files(t, `
{apiVersion: v1, kind: Pod, metadata: {name: a}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}
---
{apiVersion: example.com/v1, kind: Mouse, metadata: {name: a, namespace: shop}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mice.example.com},
 spec: {group: example.com, names: {kind: Mouse, plural: mice}}}`)
	require.NoError(t, err)

	_, err = f.Get(t.Context(), core("pods"), "default", "a")
	assert.NoError(t, err)
	_, err = f.Get(t.Context(), &pb.Resource{Group: "example.com", Resource: "mice"}, "shop", "a")
	assert.NoError(t, err)
	_, err = f.Get(t.Context(), core("pods"), "shop", "a")
	assert.ErrorContains(t, err, `pods "shop/a" is not among`)
	assert.NotErrorIs(t, err, admit.ErrGone)

	assert.Equal(t, "gold", f.CachedNamespace("shop").GetLabels()["tier"])
	assert.Equal(t, map[string]string{"kubernetes.io/metadata.name": "other"}, f.CachedNamespace("other").GetLabels())

	for text, want := range map[string]string{
		`{apiVersion: v1, kind: Pod}`:                                           "objects.yaml: metadata.name is missing",
		`{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {held: yes}}}`: `metadata.labels.held: expected a string`,
		"{apiVersion: v1, kind: Pod, metadata: {name: a}}\n---\n{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {}}": `document 2: Pod "a" differs from the one in objects.yaml, document 1`,
	} {
		_, err := files(t, text)
		assert.ErrorContains(t, err, want)
	}
}
