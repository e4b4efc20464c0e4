package registration

import (
	"fmt"
	"slices"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
)

const (
	maxDeciders = 1000
	// maxConfigurationBytes is just under the 1.5 MiB that etcd stores by default.
	maxConfigurationBytes = 1500 << 10
	// webhookAllowance is for what a webhook holds beside its filter and rules: the
	// gateway's address, excluded namespaces, and two CAs during a rotation.
	webhookAllowance = 1400
)

// Fits says whether deciders, in any order, can all be registered. If a configuration
// could not be stored, no Decider could be changed any more.
func Fits(deciders []*pipeline.Decider) error {
	if len(deciders) > maxDeciders {
		return fmt.Errorf("there are more than %d Deciders", maxDeciders)
	}
	sizes := map[v1alpha1.Phase]int{}
	for _, w := range planWide(slices.SortedFunc(slices.Values(deciders), pipeline.Order)) {
		for _, spec := range w.Specs(Gateway{}, nil) {
			sizes[w.Phase] += spec.Size() + webhookAllowance
		}
		if sizes[w.Phase] > maxConfigurationBytes {
			return fmt.Errorf("the webhook configuration for phase %s would be too large to store: give Deciders the same versions, and neighbouring mutators the same failurePolicy, so that they share webhooks", w.Phase)
		}
	}
	return nil
}
