package pipeline

import (
	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Edited returns the object that a decider was shown, as its patch leaves it.
func Edited(request *pb.DecisionRequest, response *pb.DecisionResponse) (*jsondoc.Node, error) {
	shown := jsondoc.Trust(request.GetObject())
	patch, err := parsePatch(response.GetPatch(), shown)
	if err != nil {
		return nil, err
	}
	return patch.Apply(shown)
}

// Explanation is Why, which an applied patch leaves empty to save the webhook time.
func (result *Result) Explanation() string {
	if result.Status != Patched {
		return result.Why
	}
	edited, err := Edited(result.Request, result.Response)
	if err != nil {
		return "changes the object"
	}
	return "changes " + listPaths(jsondoc.Changes(jsondoc.Trust(result.Request.GetObject()), edited), 0)
}
