package stock

import (
	"context"
	"errors"

	"github.com/postern-dev/postern/decider"
)

const evictableAnnotation = "postern.dev/evictable"

type evictionGuardParams struct {
	// Message replaces the advice in the denial.
	Message string `json:"message"`
}

// guardEviction holds the eviction of an unfinished Pod until it is released.
func guardEviction(_ context.Context, req *decider.Request, params evictionGuardParams) decider.Result {
	if !req.IsEviction() {
		return decider.Allow()
	}
	pod := req.Parent()
	if !pod.Exists() {
		return decider.Fail(errors.New("the eviction came without its Pod"))
	}
	phase := pod.Get("status", "phase").Text()
	if phase == "Succeeded" || phase == "Failed" || pod.Annotation(evictableAnnotation) == "true" {
		return decider.Allow()
	}
	if params.Message != "" {
		return decider.Deny(params.Message).WithReason(decider.RetryLater)
	}
	return decider.Denyf("Pod %s/%s is held until it finishes or is annotated %s=true",
		req.Namespace, req.DisplayName(), evictableAnnotation).WithReason(decider.RetryLater)
}
