package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagsFromEnv is a PreRunE that gives each flag not on the command line the
// value of its variable: STINT_STATE_DIR for --state-dir. An empty one is unset.
func flagsFromEnv(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name, value := flagVariable(flag.Name)
		if err != nil || flag.Changed || value == "" {
			return
		}
		if err = cmd.Flags().Set(flag.Name, value); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	})
	return err
}

func flagVariable(flag string) (name, value string) {
	name = "STINT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	return name, strings.TrimSpace(os.Getenv(name))
}
