package reviews

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/bench/load"
)

func TestInputsAreRepeatableAndOfTheirStatedSize(t *testing.T) {
	for _, c := range []struct {
		scenario Scenario
		input    Input
		size     int
	}{
		{Validation, Pod(2), 6000},
		{Update, Node(), 21_000},
		{Caller, ConfigMap(1), 1100},
		{Validation, CustomResource(100_000), 100_000},
		{Validation, ConfigMap(1_000_000), 1_000_000},
	} {
		review := c.scenario.Samples(c.input, 1, 2)[1].Review()
		assert.InEpsilon(t, c.size, len(review), 0.1, c.input.Resource)
		assert.Equal(t, review, c.scenario.Samples(c.input, 1, 2)[1].Review())
	}
}

func TestCheckPassesOnlyTheRightAnswer(t *testing.T) {
	type response = admissionv1.AdmissionResponse
	validations := Scenario(Validation).Samples(Pod(2), 1, 2)
	bad, good, mutation := validations[0], validations[1], Scenario(Mutation).Samples(Pod(2), 1, 1)[0]
	allow := response{Allowed: true}
	deny := func(why string) response { return response{Result: &metav1.Status{Message: why}} }
	patch := func(operations string) response {
		return response{Allowed: true, Patch: []byte("[" + operations + "]"), PatchType: new(admissionv1.PatchTypeJSONPatch)}
	}
	const label = `{"op":"add","path":"/metadata/labels/example.com~1owner-0","value":"shop"}`

	for name, c := range map[string]struct {
		sample    *Sample
		responses []response
		fault     string
	}{
		"allowed":            {good, []response{allow, allow}, ""},
		"denied by one":      {bad, []response{deny(bad.Objection), allow}, ""},
		"patched":            {mutation, []response{patch(label)}, ""},
		"let through":        {bad, []response{allow, allow}, "allowed, but"},
		"wrongly denied":     {good, []response{allow, deny(bad.Objection)}, "wrongly denied"},
		"failed, not denied": {bad, []response{deny("timed out")}, "wrongly denied"},
		"failed open":        {good, []response{{Allowed: true, Warnings: []string{"skipped"}}}, "a warning"},
		"another uid":        {good, []response{{Allowed: true, UID: bad.Request.UID}}, "uid"},
		"not patched":        {mutation, []response{allow}, "do not add exactly"},
		"patched too much":   {mutation, []response{patch(label + `,{"op":"remove","path":"/status"}`)}, "do not add exactly"},
		"patched unasked":    {good, []response{patch(label)}, "do not add exactly"},
	} {
		var answers []load.Answer
		for _, r := range c.responses {
			if r.UID == "" {
				r.UID = c.sample.Request.UID
			}
			answers = append(answers, load.Answer{Status: http.StatusOK, Body: encode(admissionv1.AdmissionReview{TypeMeta: reviewType(), Response: &r})})
		}
		if err := c.sample.Check(answers); c.fault == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.fault, name)
		}
	}

	created := []load.Answer{{Status: http.StatusCreated, Body: good.Manifest(Namespace)}}
	refused := []load.Answer{{Status: http.StatusForbidden, Body: encode(metav1.Status{Message: bad.Objection})}}
	assert.NoError(t, good.CheckCreation(created))
	assert.NoError(t, bad.CheckCreation(refused))
	assert.ErrorContains(t, good.CheckCreation(refused), "wrongly refused")
	assert.ErrorContains(t, bad.CheckCreation(created), "created, but")
	assert.ErrorContains(t, mutation.CheckCreation(created), "labels")
}
