package webhookadapter_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
	"github.com/postern-dev/postern/decider/webhookadapter"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":{"a":"1"}},"big":9007199254740993,"list":[1,null,3]}`

func review(response string) string {
	return `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"UID",` + response + `}}`
}

func patching(patch string) string {
	return review(`"allowed":true,"patchType":"JSONPatch","patch":"` + base64.StdEncoding.EncodeToString([]byte(patch)) + `"`)
}

// answering is a webhook that always gives this answer, with the uid filled in.
func answering(status int, answer string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(status)
		fmt.Fprint(w, strings.Replace(answer, "UID", gjson.GetBytes(body, "request.uid").Str, 1))
	}
}

func try(t *testing.T, webhook http.Handler, req decidertest.Request) (decidertest.Outcome, error) {
	return decidertest.Try(t.Context(), webhookadapter.New(webhook), req)
}

func decide(t *testing.T, webhook http.HandlerFunc, req *pb.DecisionRequest) error {
	_, err := decider.Handlers{"only": webhookadapter.New(webhook)}.Decide(t.Context(), req)
	return err
}

func TestAProjectedScaleLooksLikeAnUpdate(t *testing.T) {
	var body, parent []byte
	var request *http.Request
	_ = decide(t, func(_ http.ResponseWriter, r *http.Request) {
		request, parent = r, webhookadapter.Parent(r.Context())
		body, _ = io.ReadAll(r.Body)
	}, &pb.DecisionRequest{
		Uid: "1", Params: `{"path":"/validate"}`, Operation: pb.Operation_OPERATION_UPDATE, Namespace: "shop", Name: "web", DryRun: true,
		Resource: &pb.Resource{Group: "example.com", Version: "v1", Resource: "widgets"},
		Kind:     &pb.Kind{Group: "example.com", Version: "v1", Kind: "Widget"},
		Requested: &pb.Requested{
			Resource: &pb.Resource{Group: "example.com", Version: "v2", Resource: "widgets"}, Subresource: "scale",
			Kind: &pb.Kind{Group: "autoscaling", Version: "v1", Kind: "Scale"},
		},
		User:   &pb.User{Name: "dev", Uid: "2", Groups: []string{"g"}, Extra: map[string]*pb.Values{"k": {Values: []string{"v"}}}},
		Object: `{"n":2}`, OldObject: `{"n":1}`, Options: `{"kind":"UpdateOptions"}`, Via: &pb.Via{Subresource: "scale"},
		TimeLeft: durationpb.New(time.Hour),
	})

	assert.JSONEq(t, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{
		"uid":"1","operation":"UPDATE","namespace":"shop","name":"web","dryRun":true,
		"kind":{"group":"example.com","version":"v1","kind":"Widget"},
		"resource":{"group":"example.com","version":"v1","resource":"widgets"},
		"requestKind":{"group":"example.com","version":"v2","kind":"Widget"},
		"requestResource":{"group":"example.com","version":"v2","resource":"widgets"},
		"userInfo":{"username":"dev","uid":"2","groups":["g"],"extra":{"k":["v"]}},
		"object":{"n":2},"oldObject":{"n":1},"options":{"kind":"UpdateOptions"}}}`, string(body))
	assert.Equal(t, `{"n":1}`, string(parent))
	assert.Regexp(t, `^/validate\?timeout=3\d{3}s$`, request.RequestURI)
	assert.Nil(t, webhookadapter.Parent(t.Context()))
}

func TestARefusalIsADenialWhateverItsCode(t *testing.T) {
	create, evict := decidertest.Create(pod), decidertest.Evict(pod)
	for _, c := range []struct {
		req          decidertest.Request
		status, want string
		reason       decider.Reason
	}{
		{create, `null`, "", decider.Forbidden},
		{create, `{"code":500,"message":"broken"}`, "broken", decider.Forbidden},
		{create, `{"code":429,"reason":"TooManyRequests"}`, "TooManyRequests", decider.RetryLater},
		{create, `{"code":422,"message":"bad","details":{"causes":[{"field":"a","message":"x"}]}}`, "bad; a: x", decider.Invalid},
		{create, `{"code":422,"message":"bad: [a: x, b: y]","details":{"causes":[{"field":"a","message":"x"},{"field":"b","message":"y"}]}}`, "bad; a: x; b: y", decider.Invalid},
		{evict, `{"code":403}`, "", pb.Reason_REASON_UNSPECIFIED},
		{evict.OnSubresource(), `{"code":403}`, "", decider.Forbidden},
	} {
		out, err := try(t, answering(201, review(`"status":`+c.status+`,"warnings":["w"],"auditAnnotations":{"k":"v"}`)), c.req)
		require.NoError(t, err)
		assert.Equal(t, "denied: "+c.want, out.String())
		assert.Equal(t, c.reason, out.Reason, c.status)
		assert.Equal(t, []string{"w"}, out.Warnings)
		assert.Equal(t, map[string]string{"k": "v"}, out.AuditAnnotations)
	}
}

func TestAMalformedAnswerIsAFailure(t *testing.T) {
	allowed := review(`"allowed":true`)
	for _, c := range []struct {
		webhook http.Handler
		want    string
	}{
		{answering(500, allowed), "HTTP 500"},
		{http.NewServeMux(), "POST / with HTTP 404"},
		{answering(200, ""), "is not an admission.k8s.io/v1 AdmissionReview"},
		{answering(200, strings.Replace(allowed, "/v1", "/v1beta1", 1)), "is not an admission.k8s.io/v1"},
		{answering(200, strings.Replace(allowed, "response", "Response", 1)), "has no response"},
		{answering(200, strings.Replace(allowed, "UID", "other", 1)), "the request's uid"},
		{answering(200, review(`"allowed":true,"patch":"W10="`)), "only one of"},
		{answering(200, review(`"allowed":true,"patchType":"JSONPatch"`)), "only one of"},
		{answering(200, patching(`{}`)), "not a list"},
		{answering(200, patching(`[{"op":"remove","path":"/missing"}]`)), "does not apply"},
		{answering(200, strings.Replace(patching(`[{}]`), "JSONPatch", "MergePatch", 1)), "not JSONPatch"},
		{http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("secret") }), "panicked with a value of type string"},
	} {
		_, err := try(t, c.webhook, decidertest.Create(pod))
		assert.ErrorContains(t, err, c.want)
	}
	assert.ErrorContains(t, decide(t, answering(200, patching(`[]`)), &pb.DecisionRequest{Phase: pb.Phase_PHASE_VALIDATE}), "needs phase: Mutate")
	assert.ErrorContains(t, decide(t, answering(200, allowed), &pb.DecisionRequest{Params: `{"path":"x"}`}), "does not start with /")
}

func TestPatchesBecomeStrictAndMinimal(t *testing.T) {
	for patch, want := range map[string]string{
		`[]`:   ``,
		`null`: ``,
		`[{"op":"replace","path":"/metadata/labels/b","value":""}]`:                          `[{"op":"add","path":"/metadata/labels/b","value":""}]`,
		`[{"op":"remove","path":"/list/-1"}]`:                                                `[{"op":"remove","path":"/list/2"}]`,
		`[{"op":"test","path":"/missing","value":null},{"op":"add","path":"/e","value":{}}]`: `[{"op":"add","path":"/e","value":{}}]`,
		`[{"op":"replace","path":"","value":` + strings.Replace(pod, `"1"`, `"2"`, 1) + `}]`: `[{"op":"replace","path":"/metadata/labels/a","value":"2"}]`,
		`[{"op":"add","path":"/metadata/creationTimestamp","value":null}]`:                   ``,
		`[{"op":"add","path":"/status","value":{"replicas":0}}]`:                             ``,
		`[{"op":"add","path":"/spec","value":{"selector":null,"strategy":{}}}]`:              ``,
		`[{"op":"replace","path":"/list/1","value":{"name":"","resources":{}}}]`:             ``,
		`[{"op":"add","path":"/spec","value":{"selector":null,"n":1}}]`:                      `[{"op":"add","path":"/spec","value":{"n":1,"selector":null}}]`,
		`[{"op":"replace","path":"/metadata/labels","value":null}]`:                          `[{"op":"replace","path":"/metadata/labels","value":null}]`,
	} {
		out, err := try(t, answering(200, patching(patch)), decidertest.Create(pod))
		require.NoError(t, err, patch)
		assert.True(t, out.Allowed)
		if want == "" {
			assert.Empty(t, out.Patch, patch)
		} else {
			assert.JSONEq(t, want, out.Patch, patch)
		}
	}

	out, err := try(t, answering(200, patching(`[{"op":"add","path":"/a","value":1}]`)), decidertest.Delete(pod))
	require.NoError(t, err)
	assert.Equal(t, "allowed", out.String())
	assert.Len(t, out.Warnings, 1)
}

func TestTheDeadlineHoldsEvenIfTheWebhookIgnoresIt(t *testing.T) {
	told := make(chan error)
	err := decide(t, func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		told <- r.Context().Err() // blocks until decide has returned
	}, &pb.DecisionRequest{TimeLeft: durationpb.New(time.Millisecond)})

	assert.True(t, errors.Is(err, context.DeadlineExceeded), err)
	assert.Error(t, <-told)
}
