package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/postern-dev/postern/gateway/bench/policy"
)

type handlers struct {
	scheme        *runtime.Scheme
	decoder       admission.Decoder
	live          client.Reader
	banned, label string
}

func (h *handlers) containers(_ context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := h.decoder.Decode(req, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return verdict(policy.Containers(pod.Spec.Containers, h.banned))
}

func (h *handlers) files(_ context.Context, req admission.Request) admission.Response {
	var configMap corev1.ConfigMap
	if err := h.decoder.Decode(req, &configMap); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return verdict(policy.Files(configMap.Data))
}

func (h *handlers) alerts(_ context.Context, req admission.Request) admission.Response {
	var rules policy.AlertRules
	if err := h.decoder.Decode(req, &rules); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return verdict(policy.Alerts(rules.Spec.Groups))
}

func (h *handlers) user(_ context.Context, req admission.Request) admission.Response {
	return verdict(policy.User(req.UserInfo.Username))
}

func (h *handlers) addLabel(_ context.Context, req admission.Request) admission.Response {
	object, err := h.decode(req, req.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{h.label: policy.LabelValue}))
	changed, err := json.Marshal(object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, changed)
}

// guardFields does less than Postern's, which also names the fields.
func (h *handlers) guardFields(_ context.Context, req admission.Request) admission.Response {
	before, errBefore := h.decode(req, req.OldObject)
	after, errAfter := h.decode(req, req.Object)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	for _, object := range []client.Object{before, after} {
		object.SetManagedFields(nil)
		object.SetSelfLink("")
		object.SetResourceVersion("")
		object.SetGeneration(0)
		delete(object.GetLabels(), policy.FreeLabel)
	}
	if !equality.Semantic.DeepEqual(before, after) {
		return admission.Denied("the update changes protected fields")
	}
	return admission.Allowed("")
}

func (h *handlers) guardEviction(ctx context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := h.live.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: req.Name}, &pod); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if phase := pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed || pod.Annotations[policy.Evictable] == "true" {
		return admission.Allowed("")
	}
	return admission.Errored(http.StatusTooManyRequests, errors.New(pod.Name+" is held until it finishes or is annotated"))
}

// decode returns the typed object of the request's kind.
func (h *handlers) decode(req admission.Request, raw runtime.RawExtension) (client.Object, error) {
	object, err := h.scheme.New(schema.GroupVersionKind(req.Kind))
	if err != nil {
		return nil, err
	}
	return object.(client.Object), h.decoder.DecodeRaw(raw, object)
}

func verdict(objection string) admission.Response {
	if objection != "" {
		return admission.Denied(objection)
	}
	return admission.Allowed("")
}
