// Command eviction holds the eviction of a database's primary until it has
// failed over.
package main

import (
	"context"

	"github.com/postern-dev/postern/decider"
)

func main() {
	decider.Main(decider.Handlers{"keep-primary": decider.Func(keepPrimary)})
}

func keepPrimary(_ context.Context, req *decider.Request) decider.Result {
	if req.IsEviction() && req.Parent().Label("role") == "primary" {
		return decider.Denyf("%s is the primary: fail over first", req.DisplayName())
	}
	return decider.Allow()
}
