package cli

import "github.com/spf13/cobra"

func trialCommands() []*cobra.Command { return nil }
