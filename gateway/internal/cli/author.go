package cli

import "github.com/spf13/cobra"

func authorCommands(string) []*cobra.Command {
	return []*cobra.Command{newCommand(), conformanceCommand()}
}
