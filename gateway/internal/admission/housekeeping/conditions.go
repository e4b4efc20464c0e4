package housekeeping

import (
	"fmt"
	"strings"

	"github.com/postern-dev/postern/gateway/internal/admission/match"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const celKubelet = match.CELUser + `.startsWith("` + kubeletPrefix + `") && "` + kubeletGroup + `" in ` + match.CELGroups

// PossibleCondition is CEL that is true wherever Includes is. It looks at no object.
const PossibleCondition = `[` + match.CELUser + `].exists(name, name.startsWith("` + controllerPrefix + `") || name.startsWith("system:") && !name.startsWith("` + accountPrefix + `"))` +
	` && !(request.operation == "CREATE" && ` + match.CELResource + ` == "/pods")`

// Essential is housekeeping without which a cluster whose gateway is down cannot get it
// back. The API server itself must tell it apart, which costs time, so each says which
// requests it may be among.
type Essential struct {
	// Resources are spelled "group/resource".
	Resources   []string
	Subresource string
	Operations  []pb.Operation
	// Condition is CEL. Includes is true wherever it is.
	Condition string
}

// Essentials lists them.
func Essentials() []Essential {
	const create, update, remove = pb.Operation_OPERATION_CREATE, pb.Operation_OPERATION_UPDATE, pb.Operation_OPERATION_DELETE
	writes := []pb.Operation{create, update, remove}
	// It writes these as it starts, and exits if it cannot; and an address for each new Service.
	ownObjects := strings.Fields(`/namespaces /services /endpoints /configmaps discovery.k8s.io/endpointslices coordination.k8s.io/leases
		rbac.authorization.k8s.io/clusterroles rbac.authorization.k8s.io/clusterrolebindings rbac.authorization.k8s.io/roles
		rbac.authorization.k8s.io/rolebindings flowcontrol.apiserver.k8s.io/flowschemas flowcontrol.apiserver.k8s.io/prioritylevelconfigurations
		scheduling.k8s.io/priorityclasses networking.k8s.io/servicecidrs networking.k8s.io/ipaddresses
		apiregistration.k8s.io/apiservices apiextensions.k8s.io/customresourcedefinitions`)
	byAPIServer := fmt.Sprintf("%s == %q", match.CELUser, apiServer)
	return []Essential{
		{ownObjects, "", writes, byAPIServer},
		{ownObjects, "status", writes, byAPIServer},
		// No Pod is scheduled until a Node's taints are gone.
		{[]string{"/nodes"}, "", writes, fmt.Sprintf(`%s == "/nodes" && %s in [%q, %q]`, match.CELResource, match.CELUser, controllerPrefix+"node-controller", controllerManager)},
		// A kubelet reports on one Pod at a time, so the gateway's would wait behind each call that hangs.
		{[]string{"/nodes", "/pods"}, "status", writes, celKubelet + " && " + match.CELSubresource + ` == "status"` + sameMetadata()},
		{[]string{"/pods"}, "", []pb.Operation{remove}, celKubelet + " && " + match.CELResource + ` == "/pods" && request.operation == "DELETE" && has(oldObject.metadata.deletionTimestamp)`},
	}
}

func sameMetadata() (terms string) {
	for _, field := range match.GuardedMetadata() {
		terms += fmt.Sprintf(" && object.metadata.?%s == oldObject.metadata.?%[1]s", field)
	}
	return terms
}

// AddOnStateCondition is IsAddOnState in CEL. The excluded namespaces are a CEL list.
func AddOnStateCondition(excluded string) string {
	return fmt.Sprintf(`request.?namespace.orValue("") == "" && request.resource.group.contains(".") && !request.resource.group.endsWith(".k8s.io")`+
		` && %s.exists(name, %s.startsWith(%q + name + ":"))`, excluded, match.CELUser, accountPrefix)
}
