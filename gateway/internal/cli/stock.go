package cli

import (
	"flag"

	"github.com/spf13/cobra"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/stock"
)

func stockCommand() *cobra.Command {
	settings, logs := new(decider.Settings), new(logging)
	sdkFlags := flag.NewFlagSet("stock", flag.ContinueOnError)
	badVariable := settings.Bind(sdkFlags)
	cmd := &cobra.Command{
		Use:   "stock",
		Short: "Serve the stock deciders",
		Example: `  postern stock --listen 127.0.0.1:9000
  postern stock --listen unix:///run/postern/stock.sock`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if badVariable != nil {
				return badVariable
			}
			log, err := logs.logger(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			return settings.Run(cmd.Context(), stock.Handlers(), decider.WithLogger(log))
		},
	}
	cmd.Flags().AddGoFlagSet(sdkFlags)
	logs.bind(cmd.Flags())
	return cmd
}
