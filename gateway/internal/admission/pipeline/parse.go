package pipeline

import (
	"errors"
	"fmt"
	"strings"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Limits on one decider's patch. The API server allows a client as many
// operations, and stores no object of half the size.
const (
	MaxPatchBytes      = 8 << 20
	maxPatchOperations = 10_000
	maxPatchValues     = 200_000
	maxMergeDepth      = 100
)

var errTooManyOperations = fmt.Errorf("it has more than %d operations", maxPatchOperations)

// parsePatch checks each limit before it spends the memory that the limit is about.
func parsePatch(answer *pb.Patch, subject *jsondoc.Node) (jsondoc.Patch, error) {
	text := answer.GetJsonPatch() + answer.GetMergePatch()
	switch {
	case answer.GetFormat() == nil:
		return nil, errors.New("it is neither a JSON Patch nor a merge patch")
	case len(text) > MaxPatchBytes:
		return nil, fmt.Errorf("it is larger than %d MiB", MaxPatchBytes>>20)
	case strings.Count(text, ",") > maxPatchValues:
		return nil, fmt.Errorf("it has more than %d values", maxPatchValues)
	case answer.GetMergePatch() == "":
		patch, err := jsondoc.ParsePatch(text)
		if len(patch) > maxPatchOperations {
			return nil, errTooManyOperations
		}
		return patch, err
	}
	merge, err := jsondoc.Parse(text)
	if err == nil {
		_, err = countMembers(merge, 0, 0)
	}
	if err != nil {
		return nil, err
	}
	return jsondoc.FromMergePatch(subject, merge), nil
}

// countMembers counts the operations that a merge patch may come to.
func countMembers(merge *jsondoc.Node, depth, count int) (_ int, err error) {
	if depth > maxMergeDepth {
		return 0, fmt.Errorf("it is nested more than %d levels deep", maxMergeDepth)
	}
	for _, member := range merge.Members() {
		if count, err = countMembers(member, depth+1, count+1); err != nil {
			return 0, err
		} else if count > maxPatchOperations {
			return 0, errTooManyOperations
		}
	}
	return count, nil
}
