package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/tools/conformance"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func conformanceCommand() *cobra.Command {
	var options conformance.Options
	var verbose bool
	own := new(pb.CheckRequest)
	cmd := &cobra.Command{
		Use:   "conformance ADDR",
		Short: "Check a decider server in any language",
		Long: `Check the plaintext decider server at HOST:PORT or unix:///PATH.

With --handler, that handler is held to the protocol, whatever its policy, by
dry-run requests about a Pod. Without it, the server is an SDK's and must have
the handlers that docs/protocol.md describes.`,
		Example: `  postern conformance 127.0.0.1:9000
  postern conformance 127.0.0.1:9000 --handler cap-replicas --params '{"max": 5}'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Address = args[0]; cmd.Flags().Changed("handler") || cmd.Flags().Changed("params") {
				options.Own = own
			}
			var passed, failed, skipped int
			say := func(format string, args ...any) {
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), pipeline.Printable(fmt.Sprintf(format, args...), 2<<10))
			}
			err := conformance.Run(cmd.Context(), options, func(name string, outcome error) {
				switch {
				case errors.Is(outcome, conformance.ErrSkipped):
					skipped++
					say("skip  %s: %v", name, outcome)
				case outcome != nil:
					failed++
					say("FAIL  %s", name)
					say("      %v", outcome)
				default:
					if passed++; verbose {
						say("ok    %s", name)
					}
				}
			})
			if err != nil {
				return err
			}
			if say("%d passed, %d failed, %d skipped", passed, failed, skipped); failed > 0 {
				return errNegative
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&own.Handler, "handler", "", "`NAME` of a handler of your own; \"\" is a server's only one")
	cmd.Flags().StringVar(&own.Params, "params", "", "that handler's params, as `JSON`")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 20*time.Second, "limit on each check, and on the wait for the server")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "also list the checks that pass")
	return cmd
}
