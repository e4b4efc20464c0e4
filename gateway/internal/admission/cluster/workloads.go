package cluster

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// WorkloadOf returns the UID of the oldest workload whose Pods a Service selects. Anyone
// can give a new one the same labels, but not make it older.
func (l *Live) WorkloadOf(ctx context.Context, target *v1alpha1.Service) (string, error) {
	service, err := l.Get(ctx, &pb.Resource{Version: "v1", Resource: "services"}, target.Namespace, target.Name)
	if err != nil {
		return "", err
	}
	selector := labels.SelectorFromSet(service.Get("spec", "selector").StringMap())
	var oldest *unstructured.Unstructured
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		list, err := l.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).Namespace(target.Namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return "", err
		}
		for _, workload := range list.Items {
			podLabels, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "template", "metadata", "labels")
			if selector.Matches(labels.Set(podLabels)) && (oldest == nil || workload.GetCreationTimestamp().Time.Before(oldest.GetCreationTimestamp().Time)) {
				oldest = &workload
			}
		}
	}
	if oldest == nil || selector.Empty() {
		return "", errors.New("the Service selects no workload's Pods")
	}
	return string(oldest.GetUID()), nil
}
