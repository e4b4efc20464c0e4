package match

import (
	"slices"
	"time"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Exemption returns the first exemption in force that covers a request, or nil.
// A request must meet everything that the exemption lists.
func Exemption(exemptions []v1alpha1.Exemption, user *pb.User, namespace, name string) *v1alpha1.Exemption {
	for i := range exemptions {
		e := &exemptions[i]
		if User(e.Users, e.Groups, user) &&
			(len(e.Namespaces) == 0 || slices.Contains(e.Namespaces, namespace)) &&
			(len(e.Names) == 0 || slices.Contains(e.Names, name)) &&
			(e.Expires == nil || time.Now().Before(e.Expires.Time)) {
			return e
		}
	}
	return nil
}
