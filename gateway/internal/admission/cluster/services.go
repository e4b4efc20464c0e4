package cluster

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/watch"
)

// WatchService reports a Service's ready HOST:PORTs, at first and whenever they
// change, until the context ends.
func (l *Live) WatchService(ctx context.Context, target v1alpha1.Service, update func(addresses []string)) {
	changed := new(watch.Notifier)
	services := watch.Start(ctx, l.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(target.Namespace),
		watch.Named(target.Name), watch.As[corev1.Service], changed)
	endpoints := watch.Start(ctx, l.Dynamic.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")).Namespace(target.Namespace),
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + target.Name}, watch.As[discoveryv1.EndpointSlice], changed)
	if !services.Synced(ctx) || !endpoints.Synced(ctx) {
		return
	}
	known := []string{"nothing yet"}
	watch.Follow(ctx, func() time.Duration {
		if found := readyAddresses(services.Get(target.Name), target.Port, endpoints.List()); !slices.Equal(found, known) {
			known = found
			update(found)
		}
		return 0
	}, changed)
}

func readyAddresses(service *corev1.Service, port int32, endpointSlices []*discoveryv1.EndpointSlice) []string {
	if service == nil {
		return nil
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return []string{net.JoinHostPort(service.Spec.ExternalName, strconv.Itoa(int(port)))}
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port && p.Protocol == corev1.ProtocolTCP })
	if i < 0 {
		return nil
	}
	var addresses, terminating []string
	for _, slice := range endpointSlices {
		j := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == service.Spec.Ports[i].Name && p.Port != nil
		})
		for _, endpoint := range slice.Endpoints {
			if j < 0 || len(endpoint.Addresses) == 0 {
				continue
			}
			address := net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[j].Port)))
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				addresses = append(addresses, address)
			} else if ptr.Deref(endpoint.Conditions.Serving, false) {
				terminating = append(terminating, address)
			}
		}
	}
	if len(addresses) == 0 { // as kube-proxy does
		addresses = terminating
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
