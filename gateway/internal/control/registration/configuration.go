package registration

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

// excludedAnnotation records the gateway's own selector term, to tell it from those
// that a platform adds.
const excludedAnnotation = v1alpha1.Group + "/excluded-namespaces"

// configuration serves for both phases: a validating one only lacks a field.
type configuration = admissionv1.MutatingWebhookConfiguration

// configurationType is one of the two kinds of webhook configuration.
type configurationType struct {
	phase v1alpha1.Phase
	kind  string
}

func configurationTypes() []configurationType {
	return []configurationType{
		{v1alpha1.Mutate, "MutatingWebhookConfiguration"},
		{v1alpha1.Validate, "ValidatingWebhookConfiguration"},
	}
}

func (t configurationType) resource() schema.GroupVersionResource {
	return admissionv1.SchemeGroupVersion.WithResource(strings.ToLower(t.kind) + "s")
}

// draft is a stored configuration, which may be empty, and what its next version depends on.
type draft struct {
	configurationType
	stored   *configuration
	caBundle []byte
	// These come from its annotations, and go back into them.
	bundles replicaBundles
	refused refusals
}

func (t configurationType) draft(stored *configuration, caBundle []byte) draft {
	stored = cmp.Or(stored, new(configuration))
	return draft{t, stored, caBundle, annotation[replicaBundles](stored, bundlesAnnotation), annotation[refusals](stored, refusedAnnotation)}
}

func annotation[M ~map[string]V, V any](c *configuration, key string) M {
	var value M
	if json.Unmarshal([]byte(c.Annotations[key]), &value) != nil || value == nil {
		return M{} // missing, or about to be written anew
	}
	return value
}

func annotate[M ~map[string]V, V any](c *configuration, key string, value M) {
	if delete(c.Annotations, key); len(value) > 0 {
		text, _ := json.Marshal(value) // it holds only texts and times
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, key, string(text))
	}
}

// desired returns what the stored configuration should become. It widens if it must.
func (d draft) desired(wanted *plan, gateway Gateway) *configuration {
	if narrow := d.with(wanted.narrow, gateway); narrow.Size() <= maxConfigurationBytes {
		return narrow
	}
	return d.with(wanted.wide, gateway)
}

func (d draft) with(webhooks []*Webhook, gateway Gateway) *configuration {
	desired := &configuration{ObjectMeta: *d.stored.ObjectMeta.DeepCopy()}
	desired.APIVersion, desired.Kind, desired.Name = admissionv1.SchemeGroupVersion.String(), d.kind, gateway.Name
	desired.ManagedFields = nil // the API server drops them before it refuses a size
	if isPaused(d.stored) {
		return desired
	}
	metav1.SetMetaDataAnnotation(&desired.ObjectMeta, excludedAnnotation, strings.Join(gateway.Excluded, ","))
	annotate(desired, bundlesAnnotation, d.bundles)
	annotate(desired, refusedAnnotation, d.refused)
	formerExclusion, caBundle := exclusion(strings.Split(d.stored.Annotations[excludedAnnotation], ",")), d.bundles.union(d.caBundle)
	selectors := map[string]*metav1.LabelSelector{}
	for _, old := range d.stored.Webhooks {
		selectors[old.Name] = old.NamespaceSelector
	}
	for _, w := range d.refused.without(webhooks) {
		if w.Phase != d.phase {
			continue
		}
		for _, spec := range w.Specs(gateway, caBundle) {
			keepAddedTerms(spec.NamespaceSelector, selectors[spec.Name], formerExclusion)
			desired.Webhooks = append(desired.Webhooks, spec)
		}
	}
	return desired
}

// keepAddedTerms takes over the terms that a platform such as AKS has added, in
// their stored order. It would only add them again.
func keepAddedTerms(ours, stored *metav1.LabelSelector, formerExclusion metav1.LabelSelectorRequirement) {
	has := func(terms []metav1.LabelSelectorRequirement, term metav1.LabelSelectorRequirement) bool {
		return slices.ContainsFunc(terms, func(other metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(term, other) })
	}
	terms := slices.DeleteFunc(copyOrEmpty(stored).MatchExpressions, func(term metav1.LabelSelectorRequirement) bool {
		return equality.Semantic.DeepEqual(term, formerExclusion) && !has(ours.MatchExpressions, term)
	})
	for _, term := range ours.MatchExpressions {
		if !has(terms, term) {
			terms = append(terms, term)
		}
	}
	ours.MatchExpressions = terms
}

func sameConfiguration(a, b *configuration) bool {
	return a.Name == b.Name && equality.Semantic.DeepEqual(a.Annotations, b.Annotations) && equality.Semantic.DeepEqual(a.Webhooks, b.Webhooks)
}

// answers reports whether a replica knows each path that the stored configuration calls.
func (d draft) answers(wanted *plan, gateway Gateway) bool {
	known := map[string]bool{}
	for _, spec := range d.with(wanted.webhooks(), gateway).Webhooks {
		known[spec.Name] = true
	}
	return !slices.ContainsFunc(d.stored.Webhooks, func(called admissionv1.MutatingWebhook) bool { return !known[called.Name] })
}

// write stores a configuration, unless it has changed since it was read.
func (t configurationType) write(ctx context.Context, client dynamic.Interface, c *configuration, dryRun ...string) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c)
	if err != nil {
		return err
	}
	object, resource := &unstructured.Unstructured{Object: content}, client.Resource(t.resource())
	if c.ResourceVersion == "" {
		_, err = resource.Create(ctx, object, metav1.CreateOptions{FieldManager: "postern", DryRun: dryRun})
	} else {
		_, err = resource.Update(ctx, object, metav1.UpdateOptions{FieldManager: "postern", DryRun: dryRun})
	}
	if err != nil {
		return fmt.Errorf("writing %s %s: %w", t.kind, c.Name, err)
	}
	return nil
}
