package builtin

import (
	"fmt"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// CheckMetadata says whether a patch has made metadata invalid, be it the object's or that
// of its templates. What was invalid before is the client's affair.
func CheckMetadata(kind *pb.Kind, before, after *jsondoc.Node, patch jsondoc.Patch) error {
	places := []jsondoc.Path{{"metadata"}, {"spec", "template", "metadata"}, {"spec", "jobTemplate", "spec", "template", "metadata"}}
	custom := kube.IsCustom(kind.GetGroup())
	if custom {
		places = places[:1]
	}
	for _, place := range places {
		for _, name := range []string{"labels", "annotations", "finalizers", "ownerReferences"} {
			if !slices.ContainsFunc(patch, func(op jsondoc.Op) bool { return op.Path.Overlaps(append(place, name)) }) {
				continue
			}
			was, now := before.Get(place...), after.Get(place...)
			faults := faultsIn(name, now.Get(name), custom)
			if name == "finalizers" && was.Get("deletionTimestamp").Exists() {
				faults = append(faults, apivalidation.ValidateNoNewFinalizers(now.Get(name).Strings(), was.Get(name).Strings(), nil)...)
			}
			// A fault's text may quote the value.
			if len(faults) > 0 && len(faults) > len(faultsIn(name, was.Get(name), custom)) {
				return fmt.Errorf("the API server would refuse %q: %s", place.Child(name), strings.ToLower(faults[0].Type.String()))
			}
		}
	}
	return nil
}

func faultsIn(name string, value *jsondoc.Node, custom bool) field.ErrorList {
	switch name {
	case "labels":
		return metavalidation.ValidateLabels(value.StringMap(), nil)
	case "annotations":
		return apivalidation.ValidateAnnotations(value.StringMap(), nil)
	case "ownerReferences":
		var owners []metav1.OwnerReference
		_ = value.Decode(&owners) // CheckTypes reports that
		return apivalidation.ValidateOwnerReferences(owners, nil)
	}
	faults := apivalidation.ValidateFinalizers(value.Strings(), nil)
	for _, finalizer := range value.Strings() {
		if !custom && !strings.Contains(finalizer, "/") && !slices.Contains([]string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}, finalizer) {
			faults = append(faults, field.Invalid(nil, finalizer, "needs a domain"))
		}
	}
	return faults
}
