package faults_test

import (
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

// configMap spells an object whose data is the given JSON.
func configMap(data string, labels ...string) string {
	metadata, _ := json.Marshal(harness.Meta("reviewed", labels...)) // it holds only strings
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":%s,"data":%s}`, metadata, data)
}

func (e *env) review(fields string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":`+
		`{"uid":"1","namespace":%q,"userInfo":{"username":"admin"},%s}}`, e.Namespace, fields)
}

const ofConfigMap = `"name":"reviewed","kind":{"version":"v1","kind":"ConfigMap"},"resource":{"version":"v1","resource":"configmaps"}`

func (e *env) creation(object string) []byte {
	return e.review(ofConfigMap + `,"operation":"CREATE","object":` + object)
}

func (e *env) update(oldObject, object string) []byte {
	return e.review(ofConfigMap + `,"operation":"UPDATE","object":` + object + `,"oldObject":` + oldObject)
}

func (e *env) eviction(pod string) []byte {
	return e.review(fmt.Sprintf(`"name":%[1]q,"kind":{"group":"policy","version":"v1","kind":"Eviction"},"resource":{"version":"v1","resource":"pods"},`+
		`"subResource":"eviction","operation":"CREATE","object":{"metadata":{"name":%[1]q}}`, pod))
}

// allowed is the outcome of a review that may go on.
const allowed = "allowed"

// outcome sums up an answer as allowed, "denied CODE: MESSAGE" or "no verdict: CAUSE".
func outcome(response *admissionv1.AdmissionResponse, err error) string {
	switch {
	case err != nil:
		return "no verdict: " + err.Error()
	case response.Allowed:
		return allowed
	}
	return fmt.Sprintf("denied %d: %s", response.Result.Code, response.Result.Message)
}
