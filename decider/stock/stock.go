// Package stock holds the deciders that come with Postern. They use nothing but
// the public SDK, so each is also an example of it.
package stock

import "github.com/postern-dev/postern/decider"

// Handlers returns the stock deciders, by the name that a Decider gives.
func Handlers() decider.Handlers {
	return decider.Handlers{
		"eviction-guard": decider.WithParams(guardEviction),
		"field-guard":    decider.WithParams(guardFields),
	}
}
