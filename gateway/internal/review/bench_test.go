package review_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/admit/admittest"
	"github.com/postern-dev/postern/gateway/internal/review"
)

// BenchmarkReview times a review from its bytes to its answer's, without transport.
func BenchmarkReview(b *testing.B) {
	var unmatched []*admit.Decider
	for i := range 200 {
		unmatched = append(unmatched, admittest.Decider(b, fmt.Sprint("other-", i), nil, []string{
			admittest.Rules("CREATE", "pods") + "\nobjectSelector: {matchLabels: {team: other}}",
			admittest.Rules("CREATE", "pods") + "\nnamespaceSelector: {matchLabels: {team: other}}",
			admittest.Rules("CREATE", "widgets"), admittest.Rules("CREATE", "gadgets"),
		}[i%4]))
	}
	everything := admittest.Rules(`"*"`, `"*", nodes`)
	validator := admittest.Decider(b, "a", admittest.Allow(), everything)
	mutator := admittest.Decider(b, "a", admittest.Patch(`[{"op":"add","path":"/metadata/labels/a","value":"b"}]`), everything, "phase: Mutate")
	for _, bench := range []struct {
		name, review string
		deciders     []*admit.Decider
	}{
		{"validate", "pods.CREATE", []*admit.Decider{validator}},
		{"unmatched", "pods.CREATE", append([]*admit.Decider{validator}, unmatched...)},
		{"mutate", "pods.CREATE", []*admit.Decider{mutator}},
		{"update", "nodes.UPDATE.aws-node", []*admit.Decider{validator}},
		{"scale", "deployments.scale.UPDATE", []*admit.Decider{validator}},
	} {
		c, phase := admittest.Recorded(b, bench.review), bench.deciders[0].Spec.Phase
		seats, body := admit.Seats(bench.deciders, phase), new(bytes.Buffer)
		require.NoError(b, json.Compact(body, []byte(c.Review.JSON())))
		b.Run(bench.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				request, _ := review.Decode(body.Bytes())
				outcome, _ := c.Pipeline.Admit(b.Context(), &request.Request, phase, seats)
				if _, err := request.Answer(outcome); err != nil || len(outcome.Results) != 1 || outcome.Refusal != nil {
					b.Fatal(err, outcome.Refusal)
				}
			}
		})
	}
}
