package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stint/stint/internal/cli/console"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/policy"
)

func blockCommand() *cobra.Command {
	t := adminapi.Impose{Temporary: policy.Temporary{Action: "block"}}
	cmd := &cobra.Command{
		Use:   "block [ADDRESS...]",
		Short: "Refuse some requests for a time, or slow them down",
		Long:  "Refuse some requests for a time, or slow them down.\n\nA request must fit each flag. Repeat a flag to give it more values.",
		Example: `  stint block 203.0.113.0/24 --for 10m
  stint block --header 'User-Agent: *GreedyBot*' --for 1h --note 'ignores robots.txt'
  stint block --path '/search/*' --limit 5/s --by global --dry-run`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("limit") {
				t.Action = "limit"
			} else if cmd.Flags().Changed("by") {
				return errors.New("--by says what --limit counts by; add a rate, as in --limit 10/min, or leave --by out to refuse them all")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&t.Rate, "limit", "", "admit this `rate` in place of none, such as 10/min")
	cmd.Flags().StringSliceVar(&t.By, "by", nil, "`what` --limit counts by, as in a policy file (default ip)")
	return matchingCommand(cmd, &t)
}

func exemptCommand() *cobra.Command {
	return matchingCommand(&cobra.Command{
		Use:     "exempt [ADDRESS...]",
		Short:   "Let some requests past the limits for a time",
		Long:    "Let some requests past the limits for a time.\n\nA request must fit each flag. Repeat a flag to give it more values.",
		Example: "  stint exempt 198.51.100.7 --for 2h\n  stint exempt --user u_42 --path /export --note 'data migration'",
	}, &adminapi.Impose{Temporary: policy.Temporary{Action: "exempt"}})
}

func shadowCommand() *cobra.Command {
	t := adminapi.Impose{Temporary: policy.Temporary{Action: "shadow"}}
	cmd := &cobra.Command{
		Use:     "shadow RULE | --all",
		Short:   "Have a rule count and report but refuse nobody, for a time",
		Example: "  stint shadow search --for 30m\n  stint shadow --all",
		Args:    cobra.MaximumNArgs(1),
	}
	all := cmd.Flags().Bool("all", false, "shadow every rule")
	impose := temporaryFlags(cmd, &t)
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		if len(args) == 1 {
			t.Rule = args[0]
		}
		if *all == (t.Rule != "") {
			return errors.New("name one rule, or give --all; \"stint usage\" lists the rules")
		}
		return impose(ctx, c)
	})
}

func liftCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lift [ID | KEY]",
		Short:   "End a block, limit, exemption, shadow or ban, or with no argument list them",
		Example: "  stint lift\n  stint lift 203.0.113.9\n  stint lift 203.0.113.9 --undo",
		Args:    cobra.MaximumNArgs(1),
	}
	n := cmd.Flags().IntP("number", "n", 100, "how many `bans` to list, up to 100000")
	undo := cmd.Flags().Bool("undo", false, "bring back what was lifted under this ID or key in the last hour")
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		switch {
		case len(args) == 1:
			return c.Lift(ctx, adminapi.Lift{What: args[0], Undo: *undo})
		case *undo:
			return errors.New("--undo needs the ID or the key that was lifted")
		}
		return c.Measures(ctx, *n)
	})
}

// matchingCommand makes cmd a [clientCommand] that puts a temporary rule on the requests that its flags match.
func matchingCommand(cmd *cobra.Command, t *adminapi.Impose) *cobra.Command {
	selection := console.Selection{Fields: map[string]*[]string{}}
	flags := cmd.Flags()
	for _, field := range [][2]string{
		{"ip", "from this `address` or range"},
		{"user", "by this `user`"},
		{"org", "by this `organization`"},
		{"api-key", "with the API key of this `name`"},
		{"plan", "on this `plan`"},
		{"method", "with this `method`"},
		{"host", "to this `host`"},
		{"path", "to this `path`, such as /export or /search/*"},
	} {
		selection.Fields[strings.ReplaceAll(field[0], "-", "_")] = flags.StringArray(field[0], nil, "requests "+field[1])
	}
	flags.StringArrayVar(&selection.Headers, "header", nil, "requests with this `header`, such as 'User-Agent: X*'")
	flags.StringVar(&selection.Match, "match", "", "any `match` of a policy file, such as '{query: {debug: \"*\"}}'")
	flags.StringVar(&selection.Rule, "rule", "", "with --key, the `rule` that counts it")
	flags.StringVar(&selection.Key, "key", "", "a `key` as \"stint top\" shows it")
	impose := temporaryFlags(cmd, t)
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) (err error) {
		for _, arg := range args {
			if _, err := quantity.Duration(arg); err == nil {
				return fmt.Errorf("%s is a time, and arguments are addresses; write --for %[1]s", arg)
			}
		}
		*selection.Fields["ip"] = append(*selection.Fields["ip"], args...)
		target, err := selection.Target()
		if err != nil {
			return err
		}
		t.Match, t.Rule, t.Key = target.Match, target.Rule, target.Key
		return impose(ctx, c)
	})
}

// temporaryFlags adds the flags that all temporary rules have, and returns what acts on them.
func temporaryFlags(cmd *cobra.Command, t *adminapi.Impose) func(context.Context, *console.Console) error {
	cmd.Flags().StringVar(&t.For, "for", "1h", "how `long` it lasts, such as 10m or 7d")
	cmd.Flags().StringVar(&t.Note, "note", "", "`why`, for the log and the dashboard")
	dryRun := cmd.Flags().Bool("dry-run", false, "only say how much of the last minute's traffic it would have met")
	yes := cmd.Flags().BoolP("yes", "y", false, "at a terminal, go ahead without asking")
	return func(ctx context.Context, c *console.Console) error {
		if *yes {
			c.Client.Confirm = nil
		}
		if *dryRun {
			return c.Preview(ctx, *t)
		}
		return c.Impose(ctx, *t)
	}
}
