package tap

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// follow opens a tap whose client reads only when the test does.
func follow(t *testing.T, hub *Hub, filter *pb.TapRequest) <-chan *pb.TapResponse {
	records := make(chan *pb.TapResponse)
	go func() {
		_ = hub.Follow(t.Context(), filter, func(record *pb.TapResponse) error {
			select {
			case records <- record:
			case <-t.Context().Done():
			}
			return nil
		})
	}()
	<-records
	return records
}

func decision(decider, namespace string, status pipeline.Status) (*pipeline.Request, *pipeline.Result) {
	return &pipeline.Request{Namespace: namespace}, &pipeline.Result{Decider: &pipeline.Decider{Name: decider}, Status: status}
}

func TestNobodyTappingCostsNothing(t *testing.T) {
	hub := new(Hub)
	require.ErrorIs(t, hub.Follow(t.Context(), nil, func(*pb.TapResponse) error { return context.Canceled }), context.Canceled)
	request, result := decision("a", "", pipeline.Allowed)
	assert.Zero(t, testing.AllocsPerRun(100, func() { hub.Observe(request, result) }))
}

func TestAStalledTapHoldsUpNothingAndCountsWhatItLoses(t *testing.T) {
	const total, size = 100, 1 << 20
	hub := new(Hub)
	records := follow(t, hub, nil)
	request, result := decision("a", "", pipeline.Allowed)
	result.Request = &pb.DecisionRequest{Object: strings.Repeat("x", size)}
	for range total {
		hub.Observe(request, result)
	}

	kept, dropped := 0, 0
	for kept+dropped < total {
		if record := <-records; record.GetDecision() != nil {
			kept++
		} else {
			dropped += int(record.GetDropped())
		}
	}
	assert.Equal(t, queueBytes/size-1, kept)
	assert.Equal(t, total-kept, dropped)
}

func TestFiltersAndLimits(t *testing.T) {
	hub := new(Hub)
	records := follow(t, hub, &pb.TapRequest{Deciders: []string{"a"}, Namespaces: []string{"x", "y"}, Outcomes: []string{"denied"}})
	hub.Observe(decision("b", "x", pipeline.Denied))
	hub.Observe(decision("a", "z", pipeline.Denied))
	hub.Observe(decision("a", "x", pipeline.Allowed))
	hub.Observe(decision("a", "y", pipeline.Denied))
	assert.Equal(t, "y", (<-records).GetSubject().GetNamespace())

	require.ErrorIs(t, hub.Follow(t.Context(), &pb.TapRequest{Outcomes: []string{"deny"}}, nil), ErrFilter)
	for range maxTaps - 1 {
		follow(t, hub, nil)
	}
	require.ErrorIs(t, hub.Follow(t.Context(), nil, nil), ErrTooMany)
}

func TestNoSecretValueIsRecorded(t *testing.T) {
	const value = "hunter2"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	secret := `{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"` + value + `"}},"data":{"key":"` + encoded + `"}}`
	for _, c := range []struct {
		resource            *pb.Resource
		subresource, object string
	}{
		{&pb.Resource{Resource: "secrets"}, "", secret},
		{&pb.Resource{Resource: "serviceaccounts"}, "token", `{"status":{"token":"` + value + `"}}`},
		{&pb.Resource{Group: "authentication.k8s.io", Resource: "tokenreviews"}, "", `{"spec":{"token":"` + value + `"}}`},
	} {
		hub := new(Hub)
		records := follow(t, hub, nil)
		quoting := `{"stringData":{"key":"` + value + `"}}`
		sent := &pb.DecisionRequest{Phase: pb.Phase_PHASE_MUTATE, Params: quoting, Object: c.object, OldObject: c.object, Parent: c.object, Via: &pb.Via{Object: c.object}}
		hub.Observe(&pipeline.Request{Resource: c.resource, Subresource: c.subresource}, &pipeline.Result{
			Decider: &pipeline.Decider{Spec: v1alpha1.DeciderSpec{IncludeSecretValues: true, Params: &runtime.RawExtension{Raw: []byte(quoting)}}},
			Status:  pipeline.Failed, Why: value, Request: sent,
			Response: &pb.DecisionResponse{
				Verdict:  &pb.DecisionResponse_Patch{Patch: &pb.Patch{Format: &pb.Patch_MergePatch{MergePatch: quoting}}},
				Warnings: []string{value}, AuditAnnotations: map[string]string{value: value},
			},
		})

		record := <-records
		assert.True(t, record.GetRedacted())
		assert.NotEmpty(t, record.GetDecision().GetRequest().GetObject())
		assert.NotRegexp(t, value+"|"+encoded, protojson.Format(record))
		assert.Equal(t, c.object, sent.GetObject(), "another tap shares the request")
	}
}
