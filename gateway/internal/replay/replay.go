// Package replay runs recorded decisions through the pipeline again, as dry runs, and
// finds those that come out differently.
package replay

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/postern-dev/postern/decider/jsondoc"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/internal/admit"
	"github.com/postern-dev/postern/gateway/internal/render"
	"github.com/postern-dev/postern/gateway/internal/tap"
	"github.com/postern-dev/postern/gateway/internal/trial"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// Options say what is new. All else is as recorded.
type Options struct {
	// Only names the Deciders to replay. Empty means all.
	Only []string
	// Deciders replace the recorded ones of the same names, and the others are left out.
	Deciders []*admit.Decider
	// Params replace those of the one Decider that is replayed.
	Params *jsondoc.Node
	// Endpoints are addresses by Decider. The one under "" serves all others.
	Endpoints map[string]string
}

// Difference is a decision that has changed.
type Difference struct {
	Line          int
	Subject       *pb.Subject
	Before, After *pb.Decision
	// Diff compares the patched objects, if the patch is what changed.
	Diff []string
}

// Summary counts a replay's decisions.
type Summary struct {
	Replayed, Changed int
	// Failed counts the changes that are new failures.
	Failed int
	// Reworded counts the denials that changed only in their words.
	Reworded int
	// Skipped counts, by reason, those that could not be replayed.
	Skipped map[string]int
	// Dropped counts those that never reached the recording.
	Dropped int
	// Cut is set if the recording stops in the middle of a line.
	Cut *tap.CutError
}

// job is a line to replay, and the decider to ask.
type job struct {
	tap.Line
	*understudy
}

// Run replays a recording, and reports each difference in the recording's order.
func Run(ctx context.Context, lines iter.Seq2[tap.Line, error], options Options, report func(Difference) error) (*Summary, error) {
	company := newCompany(options)
	defer company.engine.Close()
	summary := &Summary{Skipped: map[string]int{}}
	again := func(ctx context.Context, j job) (Difference, error) {
		after, err := decideAgain(ctx, *company.engine.Pipeline, j.GetDecision().GetRequest(), j.understudy)
		if err != nil {
			err = fmt.Errorf("line %d: %w", j.Number, err)
		} else if j.GetRedacted() && after.GetRequest() != nil && trial.EffectOf(after) != trial.Fail {
			after.Response = nil // there is none to compare it with
		}
		return Difference{Line: j.Number, Subject: j.GetSubject(), Before: j.GetDecision(), After: after}, err
	}
	err := trial.InOrder(ctx, summary.jobs(lines, company), again, func(d Difference) error {
		summary.Replayed++
		if !d.compare() {
			if trial.EffectOf(d.After) == trial.Deny && d.Before.GetResponse() != nil && d.Before.GetWhy() != d.After.GetWhy() {
				summary.Reworded++
			}
			return nil
		}
		if summary.Changed++; trial.EffectOf(d.After) == trial.Fail {
			summary.Failed++
		}
		return report(d)
	})
	if errors.As(err, &summary.Cut) {
		err = nil
	}
	if err == nil {
		err = company.unusedNames()
	}
	return summary, err
}

func (s *Summary) jobs(lines iter.Seq2[tap.Line, error], company *company) iter.Seq2[job, error] {
	return func(yield func(job, error) bool) {
		for line, err := range lines {
			s.Dropped += int(line.GetDropped())
			if err != nil {
				yield(job{}, err)
				return
			}
			if only := company.Only; line.GetDecision() == nil || len(only) > 0 && !slices.Contains(only, line.GetDecision().GetDecider()) {
				continue
			}
			u, skipped, err := company.cast(line.TapResponse)
			if err != nil {
				err = fmt.Errorf("line %d: %s: %w", line.Number, line.GetDecision().GetDecider(), err)
			}
			if skipped != "" {
				s.Skipped[skipped]++
			} else if !yield(job{line, u}, err) {
				return
			}
		}
	}
}

// compare reports whether the request would fare differently, and fills in Diff.
func (d *Difference) compare() bool {
	passes := func(e trial.Effect) bool { return e == trial.Allow || e == trial.Skip || e == trial.None }
	before, after := trial.EffectOf(d.Before), trial.EffectOf(d.After)
	was, is := d.Before.GetResponse(), d.After.GetResponse()
	switch {
	case passes(before) && passes(after):
		return false
	case before == trial.Deny && after == trial.Deny:
		return was.GetDeny().GetReason() != is.GetDeny().GetReason()
	case before == after && proto.Equal(was.GetPatch(), is.GetPatch()):
		return false
	}
	if (before == trial.Change || passes(before)) && (after == trial.Change || passes(after)) && was != nil {
		a, b := d.leftBy(d.Before), d.leftBy(d.After)
		if jsondoc.Equal(a, b) {
			return false
		}
		d.Diff = render.Diff(a.JSON(), b.JSON())
	}
	return before != after || before == trial.Change
}

// leftBy returns the recorded object as a decision leaves it.
func (d *Difference) leftBy(decision *pb.Decision) *jsondoc.Node {
	recorded := d.Before.GetRequest()
	if edited, err := admit.Edited(recorded, decision.GetResponse()); err == nil {
		return edited
	}
	return jsondoc.Trust(recorded.GetObject())
}

func hasSideEffects(d *admit.Decider) bool { return d.Spec.SideEffects == v1alpha1.Some }
