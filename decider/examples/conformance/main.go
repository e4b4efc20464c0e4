// Command conformance serves the conformance handlers with the Go SDK.
package main

import (
	"github.com/postern-dev/postern/clients/conformance"
	"github.com/postern-dev/postern/decider"
)

func main() { decider.Main(conformance.Handlers()) }
