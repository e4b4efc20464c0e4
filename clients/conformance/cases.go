// Package conformance holds the cases that every SDK passes, and the Go SDK's
// version of the handlers that they call. docs/protocol.md describes both.
package conformance

import "embed"

// Cases holds cases/*.yaml.
//
//go:embed cases
var Cases embed.FS
