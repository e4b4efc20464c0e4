package reviews

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/postern-dev/postern/gateway/bench/load"
)

// Check judges the webhooks' answers to Review: the uid, the verdict, the reason
// for a denial, and what the patches make of the object.
func (s *Sample) Check(answers []load.Answer) error {
	denied := false
	var patches [][]byte
	for _, answer := range answers {
		response, err := s.response(answer)
		if err != nil {
			return fmt.Errorf("%w: %d %.500s", err, answer.Status, answer.Body)
		}
		if denied = denied || !response.Allowed; response.Patch != nil {
			patches = append(patches, response.Patch)
		}
	}
	if !denied && s.Objection != "" {
		return fmt.Errorf("allowed, but it %s", s.Objection)
	}
	if patches == nil && s.Labels == nil {
		return nil
	}
	return s.checkPatches(patches)
}

func (s *Sample) response(answer load.Answer) (*admissionv1.AdmissionResponse, error) {
	var review admissionv1.AdmissionReview
	err := json.Unmarshal(answer.Body, &review)
	switch r := review.Response; {
	case answer.Status != http.StatusOK || err != nil || review.TypeMeta != reviewType() || r == nil:
		return nil, errors.New("not an AdmissionReview")
	case r.UID != s.Request.UID:
		return nil, errors.New("another request's uid")
	case !r.Allowed && (r.Result == nil || !s.objectsWith(r.Result.Message)):
		return nil, errors.New("wrongly denied")
	case r.Warnings != nil:
		return nil, errors.New("a warning")
	case r.Patch != nil && (r.PatchType == nil || *r.PatchType != admissionv1.PatchTypeJSONPatch):
		return nil, errors.New("a patch without its type")
	}
	return review.Response, nil
}

func (s *Sample) objectsWith(message string) bool {
	return s.Objection != "" && strings.Contains(message, s.Objection)
}

func (s *Sample) checkPatches(patches [][]byte) error {
	got := encode(s.Object)
	for _, text := range patches {
		patch, err := jsonpatch.DecodePatch(text)
		if err == nil {
			got, err = patch.Apply(got)
		}
		if err != nil {
			return fmt.Errorf("patch %.500s: %w", text, err)
		}
	}
	want := s.Object.DeepCopyObject().(Object)
	if want.SetLabels(labels.Merge(want.GetLabels(), s.Labels)); !jsonpatch.Equal(got, encode(want)) {
		return fmt.Errorf("the patches %.500s do not add exactly the labels %v", patches, s.Labels)
	}
	return nil
}

// CheckCreation judges the API server's answer to Manifest.
func (s *Sample) CheckCreation(answers []load.Answer) error {
	var body struct {
		Metadata metav1.ObjectMeta
		Message  string
	}
	answer := answers[0]
	if err := json.Unmarshal(answer.Body, &body); err != nil {
		return err
	}
	if answer.Status != http.StatusCreated {
		if s.objectsWith(body.Message) {
			return nil
		}
		return fmt.Errorf("wrongly refused: %d %s", answer.Status, body.Message)
	}
	if s.Objection != "" {
		return fmt.Errorf("created, but it %s", s.Objection)
	}
	if want := labels.Merge(s.Object.GetLabels(), s.Labels); !maps.Equal(body.Metadata.Labels, want) {
		return fmt.Errorf("created with the labels %v, not %v", body.Metadata.Labels, want)
	}
	return nil
}
