package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
)

// explainArgs has the commands below root say how they are used when their arguments are wrong.
// Cobra's own message gives only a count.
func explainArgs(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		explainArgs(cmd)
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if check(cmd, args) == nil {
					return nil
				}
				return argsError(cmd, args)
			}
		}
	}
}

// argsError quotes no argument, since one may be a secret.
func argsError(cmd *cobra.Command, args []string) error {
	_, takes, _ := strings.Cut(cmd.Use, " ")
	switch {
	case cmd.HasSubCommands():
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("%q has no such command; %s\nFor example:\n%s", cmd.CommandPath(), words.Suggest(args[0], names), cmd.Example)
	case takes == "":
		return fmt.Errorf("%q takes no arguments, only flags%s", cmd.CommandPath(), examples(cmd))
	case len(args) == 0:
		return fmt.Errorf("%q needs %s%s", cmd.CommandPath(), takes, examples(cmd))
	}
	return fmt.Errorf("%q takes %s, and got %s%s", cmd.CommandPath(), takes, quantity.Count(len(args), "argument"), examples(cmd))
}

func examples(cmd *cobra.Command) string {
	help := fmt.Sprintf(`; see "%s --help"`, cmd.CommandPath())
	if cmd.Example != "" {
		help += ". For example:\n" + cmd.Example
	}
	return help
}

// flagError adds the way out to a mistake in a flag.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		typed := cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()) // the first is for one dash, as in -json
		if meant, near := strings.CutPrefix(words.Suggest(typed, names), "did you mean "); near {
			return fmt.Errorf("%w; did you mean --%s", err, meant)
		}
		return fmt.Errorf("%w%s", err, examples(cmd))
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		wayOut := map[string]string{"duration": "write a time with its unit, as in 30s or 10m", "int": "write a whole number"}
		if flag := invalid.GetFlag(); wayOut[flag.Value.Type()] != "" {
			return fmt.Errorf("--%s %.40q: %s", flag.Name, invalid.GetValue(), wayOut[flag.Value.Type()])
		}
	}
	return fmt.Errorf(`%w; see "%s --help"`, err, cmd.CommandPath())
}
