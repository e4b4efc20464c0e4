package e2e

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// denyWithOrdinaryWebhook registers, without Postern, a webhook that denies all
// that it is sent. It is the control that shows what such a registration misses.
// It returns once the webhook has denied the request that seen makes.
func (e *env) denyWithOrdinaryWebhook(rules []registrationv1.RuleWithOperations, objects *metav1.LabelSelector, seen func() error) {
	e.t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if assert.NoError(e.t, json.NewDecoder(r.Body).Decode(&review)) {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Code: http.StatusForbidden}}
			assert.NoError(e.t, json.NewEncoder(w).Encode(review))
		}
	}))
	e.t.Cleanup(server.Close)

	name := e.name + "-ordinary"
	_, err := e.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(e.t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "ordinary.example.com",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules:                   rules,
			ObjectSelector:          objects,
			NamespaceSelector:       e.confine(nil),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	require.NoError(e.t, err)
	e.t.Cleanup(func() { e.unregister(name) })

	e.eventually(func(t *assert.CollectT) { requireRefused(t, seen(), http.StatusForbidden, "ordinary.example.com") })
}
