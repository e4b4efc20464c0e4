package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// player stands in for the API server.
type player struct {
	gateway *testbed.Gateway
	reviews string
	ledger  <-chan string
}

func (p player) play(ctx context.Context, problems []problem) error {
	say("Postern", "The gateway is listening on "+p.gateway.URL("")+". This demo plays the Kubernetes API server: "+
		"it sends admission reviews recorded from a real one, and prints the answers that come back.")
	for i, problem := range problems {
		heading(fmt.Sprintf("%d. %s", i+1, problem.title))
		say("The problem", problem.ordinary)
		say("With Postern", problem.postern)
		say("Policy", problem.policy)
		for _, step := range problem.steps {
			if err := p.playStep(ctx, step); err != nil {
				return fmt.Errorf("%s: %w", step.review, err)
			}
		}
	}
	fmt.Println()
	say("Done", "Every answer was the expected one. To try this with kubectl and a real API server, run make dev.")
	return nil
}

func (p player) playStep(ctx context.Context, s step) error {
	body, err := os.ReadFile(filepath.Join(p.reviews, s.review))
	if err != nil {
		return err
	}
	var sent admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &sent); err != nil {
		return err
	}
	fmt.Println()
	say("  Example", s.story)
	say("    request", describe(sent.Request))

	response, err := p.gateway.Ask(ctx, s.path, body)
	if err != nil {
		return err
	}
	got, err := p.report(response)
	if err != nil {
		return err
	}
	if !s.want.metBy(got) {
		return fmt.Errorf("expected %+v, got %+v", s.want, got)
	}
	return nil
}

func describe(r *admissionv1.AdmissionRequest) string {
	return fmt.Sprintf("%s %s %s by %s, dryRun=%t", r.Operation,
		path.Join(r.Resource.Resource, r.SubResource), path.Join(r.Namespace, r.Name), r.UserInfo.Username, *r.DryRun)
}

// report prints an answer and the ledger's new entries, and returns the same.
func (p player) report(response *admissionv1.AdmissionResponse) (outcome, error) {
	got := outcome{patches: string(response.Patch), says: strings.Join(response.Warnings, "\n")}
	if response.Allowed {
		say("    verdict", "ALLOWED")
	} else {
		got.code, got.says = response.Result.Code, response.Result.Message
		say("    verdict", fmt.Sprintf("DENIED (%d) %s", got.code, got.says))
	}
	if len(response.Patch) > 0 {
		var operations []struct {
			Op, Path string
			Value    json.RawMessage
		}
		if err := json.Unmarshal(response.Patch, &operations); err != nil {
			return got, err
		}
		for _, operation := range operations {
			sayShort("    patch", fmt.Sprintf("%s %s %s", operation.Op, operation.Path, operation.Value))
		}
	}
	for _, warning := range response.Warnings {
		say("    warning", warning)
	}
	for len(p.ledger) > 0 {
		entry := <-p.ledger
		got.ledger += entry
		say("    ledger", entry)
	}
	return got, nil
}

func (want outcome) metBy(got outcome) bool {
	return got.code == want.code && got.ledger == want.ledger && strings.Contains(got.says, want.says) &&
		strings.Contains(got.patches, want.patches) && (got.patches == "") == (want.patches == "")
}
