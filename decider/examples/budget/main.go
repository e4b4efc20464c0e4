// Command budget caps the replicas of a Deployment, whether they are set by an
// edit or by kubectl scale.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern-dev/postern/decider"
)

func main() {
	decider.Main(decider.Handlers{"cap-replicas": decider.WithParams(capReplicas)})
}

type budget struct {
	Max int64 `json:"max"`
}

func (b budget) Validate() error {
	if b.Max < 1 {
		return errors.New("max: must be at least 1")
	}
	return nil
}

func capReplicas(_ context.Context, req *decider.Request, b budget) decider.Result {
	replicas := req.Object().Get("spec", "replicas")
	wanted, _ := replicas.Int()
	current, _ := req.OldObject().Get("spec", "replicas").Int()
	if wanted > b.Max && wanted > current {
		return decider.Deny("too many replicas", replicas.Violation(fmt.Sprintf("may be at most %d", b.Max)))
	}
	return decider.Allow()
}
