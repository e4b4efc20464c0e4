package registration

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

// pausedAnnotation tells every gateway to keep a configuration empty.
const pausedAnnotation = v1alpha1.Group + "/paused"

func isPaused(c *configuration) bool { return metav1.HasAnnotation(c.ObjectMeta, pausedAnnotation) }

// Pause removes all of the gateway's webhooks and keeps them away. It needs no
// running gateway.
func Pause(ctx context.Context, client dynamic.Interface, name string) error {
	now := time.Now().UTC().Format(time.RFC3339)
	return patchBoth(ctx, client, name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"webhooks":null}`, pausedAnnotation, now))
}

// Resume lets a running gateway put its webhooks back. Resumed says when one has.
func Resume(ctx context.Context, client dynamic.Interface, name string) error {
	return patchBoth(ctx, client, name, fmt.Sprintf(`{"metadata":{"annotations":{%q:null,%q:null}}}`, pausedAnnotation, excludedAnnotation))
}

// Resumed reports whether a gateway has written both configurations since Resume.
func Resumed(ctx context.Context, client dynamic.Interface, name string) (bool, error) {
	for _, t := range configurationTypes() {
		stored, err := client.Resource(t.resource()).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if _, written := stored.GetAnnotations()[excludedAnnotation]; !written {
			return false, nil
		}
	}
	return true, nil
}

// patchBoth tries the second even if the first fails: in an emergency, half helps.
func patchBoth(ctx context.Context, client dynamic.Interface, name, patch string) (failures error) {
	for _, t := range configurationTypes() {
		_, err := client.Resource(t.resource()).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "postern"})
		failures = errors.Join(failures, err)
	}
	return failures
}
