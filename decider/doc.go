// Package decider is the Go SDK for writing Postern deciders.
//
// A decider is a function from a [Request] to a [Result]:
//
//	func main() {
//		decider.Main(decider.Handlers{"keep-primary": decider.Func(keepPrimary)})
//	}
//
//	func keepPrimary(_ context.Context, req *decider.Request) decider.Result {
//		if req.Object().Label("role") == "primary" {
//			return decider.Denyf("%s is the primary: fail over first", req.DisplayName())
//		}
//		return decider.Allow()
//	}
//
// A mutator edits [Request.Object] and returns [Allow]; the patch is worked out
// for it. [WithParams] gives a handler the Decider's params as a Go value.
// Package decidertest runs handlers in unit tests.
package decider
