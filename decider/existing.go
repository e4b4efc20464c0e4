package decider

import (
	"regexp"
	"slices"

	"github.com/postern-dev/postern/internal/jsondoc"
	"github.com/postern-dev/postern/internal/kube"
)

// countField matches the pointers of what decides how many Pods run.
var countField = regexp.MustCompile(`(?i)^/spec/(.*/)?(\w*replicas|parallelism|suspend)$`)

// Tolerate reports whether a violation at a path is older than this request, and may pass: the
// request is an Update that changes nothing there and does not scale up. The client then gets
// the message as a warning. The path must hold all that the rule has read.
//
//	if req.Object().Label("owner") == "" && !req.Tolerate("needs an owner", "metadata", "labels", "owner") {
//		return decider.Deny("needs an owner")
//	}
func (r *Request) Tolerate(message string, path ...string) bool {
	if r.Operation != Update || !r.Object().Get(path...).Equal(r.OldObject().Get(path...)) || r.ScalesUp() {
		return false
	}
	r.Warn(kube.ExistingViolation + message)
	return true
}

// ScalesUp reports whether an Update may raise a replica count, or resume a Job. It is true
// of any change to a spec whose replicas the Decider's reads hide.
func (r *Request) ScalesUp() bool {
	return slices.ContainsFunc(r.Changes(), func(change string) bool {
		if change == "" || change == "/spec" {
			change = "/spec/replicas"
		}
		if r.Via != "scale" && !countField.MatchString(change) {
			return false
		}
		path, _ := jsondoc.ParsePointer(change)
		was, _ := r.OldObject().Get(path...).Int()
		now, isSet := r.Object().Get(path...).Int()
		return (!isSet || now > was) && !r.Object().Get(path...).IsTrue()
	})
}
