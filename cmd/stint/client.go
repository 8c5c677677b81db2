package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stint/stint/internal/cli"
	"github.com/stint/stint/internal/cli/console"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/server"
	"github.com/stint/stint/internal/server/running"
	"github.com/stint/stint/policy"
)

// clientCommand makes cmd a command that talks to a running server. Add its own flags first.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, c *console.Console, args []string) error) *cobra.Command {
	var address, stateDir string
	var c console.Console
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&c.JSON, "json", false, "print JSON")
	flags.StringVar(&address, "admin", "", "the server's admin `address` or URL, if it is not the only one running with --state-dir (STINT_ADMIN)")
	flags.StringVar(&stateDir, "state-dir", server.DefaultStateDir(),
		"the server's state `folder`, which has its token unless STINT_ADMIN_TOKEN is set (STINT_STATE_DIR)")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		// Only these two come from the environment: the server's STINT_LIMIT is not a block's --limit.
		for name, value := range map[string]*string{"admin": &address, "state-dir": &stateDir} {
			if _, set := flagVariable(name); set != "" && !flags.Changed(name) {
				*value = set
			}
		}
		if !flags.Changed("admin") && address == "" { // an empty --admin "$UNSET" must not pick a server
			address, err = running.Find(stateDir)
			if err != nil {
				return err
			}
		}
		if err := c.Connect(address, stateDir); err != nil {
			return err
		}
		c.Out = cmd.OutOrStdout()
		if cli.IsTerminal(cmd.InOrStdin()) { // a script has nobody to ask, and goes ahead
			c.Client.Confirm = func(doubt string) bool { return cli.Confirm(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr(), doubt) }
		}
		return run(cmd.Context(), &c, args)
	}
	return cmd
}

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "top",
		Short:   "Show who sends the most and who is refused the most",
		Example: "  stint top\n  stint top --window hour -n 25\n  watch -n 2 stint top",
		Args:    cobra.NoArgs,
	}
	window := cmd.Flags().String("window", "minute", "how far `back` to look: minute or hour")
	n := cmd.Flags().IntP("number", "n", 10, "how many `rows` of each kind, up to 50")
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, _ []string) error { return c.Top(ctx, *window, *n) })
}

func usageCommand() *cobra.Command {
	var query adminapi.KeyQuery
	cmd := &cobra.Command{
		Use:   "usage [CALLER]",
		Short: "Say why a caller is refused, list the rules in force, or export metered usage",
		Long: "Say whether a caller can get through, and if not, why and until when.\n\n" +
			"A caller is an address, a user, an org, an email, an API key or its name, or a token.\n" +
			"With none, list the rules in force and their counts. With --period or --csv, export metered usage.",
		Example: "  stint usage\n  stint usage 203.0.113.9\n  stint usage ann@example.com\n  stint usage u_42 --rule export\n  stint usage --rule quota --period previous --csv > bill.csv",
		Args:    cobra.MaximumNArgs(1),
	}
	keyFlags(cmd, &query)
	period := cmd.Flags().String("period", "", "show metered usage in this `period`: current, previous, all, a date or a month")
	by := cmd.Flags().String("by", "", "split metered usage by `model`")
	csv := cmd.Flags().Bool("csv", false, "print metered usage as CSV")
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		if len(args) == 1 {
			query.Key = args[0]
		}
		metered := cmd.Flags().Changed("period") || cmd.Flags().Changed("by") || *csv
		switch {
		case metered && (query.Plan != "" || *csv && c.JSON):
			return errors.New("metered usage takes no --plan, and one of --csv and --json")
		case cmd.Flags().Changed("period") && *period == "", metered && len(args) == 1 && query.Key == "":
			return errors.New("the period or the key is empty; give it, or leave it out")
		case cmd.Flags().Changed("by") && *by != "model":
			return errors.New("metered usage is split only by model; write --by model")
		case metered:
			return c.Metered(ctx, policy.MeteredQuery{Rule: query.Rule, Period: *period, Key: query.Key, ByModel: *by != ""}, *csv)
		case len(args) == 1:
			return c.Key(ctx, "usage", query)
		case query != adminapi.KeyQuery{}:
			return errors.New("--rule and --plan need a key, as in: stint usage u_42 --rule export; for metered usage, give --period")
		}
		return c.Policy(ctx)
	})
}

func keyFlags(cmd *cobra.Command, query *adminapi.KeyQuery) {
	cmd.Flags().StringVar(&query.Rule, "rule", "", "only this `rule`")
	cmd.Flags().StringVar(&query.Plan, "plan", "", "assume this `plan`, unless an account gives one")
}

func resetCommand() *cobra.Command {
	var query adminapi.KeyQuery
	cmd := &cobra.Command{
		Use:     "reset CALLER",
		Short:   "Give a caller back all that it has used, or a part",
		Example: "  stint reset 203.0.113.9\n  stint reset u_42 --rule export --credit 3",
		Args:    cobra.ExactArgs(1),
	}
	keyFlags(cmd, &query)
	cmd.Flags().Func("credit", "give back only this `amount` under --rule, such as 500, 5k or '$2.50'", func(text string) (err error) {
		query.Amount, query.Money, err = quantity.ParseAmount(text)
		return err
	})
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		query.Key = args[0]
		if cmd.Flags().Changed("credit") {
			if query.Rule == "" {
				return errors.New(`--credit needs a rule, since each counts in its own unit; add --rule with one that "stint usage" lists`)
			}
			return c.Key(ctx, "credit", query)
		}
		return c.Key(ctx, "reset", query)
	})
}
