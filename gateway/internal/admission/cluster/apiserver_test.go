//go:build e2e

package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/testbed/controlplane"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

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
	assert.ErrorIs(t, err, pipeline.ErrGone)

	failed := func(resource *pb.Resource, namespace, name string) {
		t.Helper()
		_, err := live.Get(t.Context(), resource, namespace, name)
		assert.Error(t, err)
		assert.NotErrorIs(t, err, pipeline.ErrGone)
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
