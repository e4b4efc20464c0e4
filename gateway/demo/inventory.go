package main

import (
	"context"
	"fmt"

	"github.com/postern-dev/postern/decider"
)

// inventory is a team's own decider, with a side effect: it writes a ledger.
// It treats a DELETE like any other request, which would break a plain webhook.
func inventory(ledger chan<- string) decider.Handler {
	return decider.Func(func(_ context.Context, req *decider.Request) decider.Result {
		pod := req.Object()
		if req.DryRun {
			req.Warn("this is a dry run, so the ledger is left alone")
		} else {
			ledger <- fmt.Sprintf("%s of Pod %s, team %s", req.Operation, req.DisplayName(), pod.Label("team"))
		}
		pod.Get("metadata", "labels", "inventoried").Set("true")
		return decider.Allow()
	})
}
