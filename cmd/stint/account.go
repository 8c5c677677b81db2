package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stint/stint/internal/cli"
	"github.com/stint/stint/internal/cli/console"
	"github.com/stint/stint/policy"
)

func accountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "account",
		Short: "Set customers' plans, limits and billing days on a running server",
		Long:  "An account is a user, an org or an API key, written as user/alice, org/acme or api_key/NAME.",
		Example: "  stint account set org/acme --plan pro --billing-day 17\n" +
			"  stint account show org/acme\n  stint account export > accounts.jsonl",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		accountSetCommand(),
		accountTopUpCommand(),
		clientCommand(&cobra.Command{Use: "show KIND/NAME", Short: "Show an account and its usage", Example: "  stint account show org/acme", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, c *console.Console, args []string) error { return c.Account(ctx, args[0]) }),
		clientCommand(&cobra.Command{Use: "delete KIND/NAME", Short: "Remove an account, and revoke its stored API keys", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, c *console.Console, args []string) error {
				return c.DeleteAccount(ctx, args[0])
			}),
		listCommand("List the accounts", (*console.Console).Accounts),
		clientCommand(&cobra.Command{Use: "export", Short: "Print every account and stored key as JSON lines", Example: "  stint account export > accounts.jsonl", Args: cobra.NoArgs},
			func(ctx context.Context, c *console.Console, _ []string) error { return c.Export(ctx) }),
		accountImportCommand(),
	)
	return cmd
}

func accountSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set KIND/NAME",
		Short:   "Make an account, or change the parts of it that are given",
		Example: "  stint account set org/acme --plan pro --limit quota=5000/month --billing-day 17",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	plan := flags.String("plan", "", "the account's `plan`, or \"\" for none")
	limits := flags.StringArray("limit", nil, "the account's own limit, as `RULE=RATE`; RULE= removes it. It may be repeated")
	day := flags.Int("billing-day", 0, "the `day` of the month on which its monthly quotas start")
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		return c.SetAccount(ctx, args[0], func(a *policy.Account) error {
			if flags.Changed("plan") {
				a.Plan = *plan
			}
			if flags.Changed("billing-day") {
				a.BillingDay = *day
			}
			if a.Limits == nil {
				a.Limits = map[string]string{}
			}
			for _, limit := range *limits {
				rule, rate, ok := strings.Cut(limit, "=")
				if !ok {
					return fmt.Errorf("--limit %q names no rule; write it as quota=5000/month", limit)
				}
				if rule = strings.TrimSpace(rule); rate == "" {
					delete(a.Limits, rule)
				} else {
					a.Limits[rule] = strings.TrimSpace(rate)
				}
			}
			return nil
		})
	})
}

func accountTopUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "top-up KIND/NAME AMOUNT",
		Short:   "Add to what an account has left, until it is spent",
		Example: "  stint account top-up org/acme 500 --rule quota --id payment-123",
		Args:    cobra.ExactArgs(2),
	}
	rule := cmd.Flags().String("rule", "", "the `rule` whose units are added")
	id := cmd.Flags().String("id", "", "an `id`, such as the payment's; the same one twice is one top-up")
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		if *rule == "" || *id == "" {
			return errors.New("a top-up needs --rule, whose units it adds, and --id, such as the payment's, so that it is safe to send again")
		}
		return c.TopUp(ctx, args[0], *rule, args[1], *id)
	})
}

func accountImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import [FILE]",
		Short:   "Store all the accounts and keys in JSON lines, or none if a line is bad",
		Example: "  stint account import accounts.jsonl\n  stint account export --admin 9090 | stint account import --admin 9091",
		Args:    cobra.MaximumNArgs(1),
	}
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, args []string) error {
		if len(args) == 0 || args[0] == "-" {
			if len(args) == 0 && cli.IsTerminal(cmd.InOrStdin()) {
				return errors.New(`name a file of JSON lines, as "stint account export" writes, or pipe one in`)
			}
			return c.Import(ctx, cmd.InOrStdin())
		}
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder; name a file of JSON lines in it", args[0])
		}
		if err := c.Import(ctx, file); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		return nil
	})
}

func listCommand(short string, list func(c *console.Console, ctx context.Context, after string, n int) error) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: short, Args: cobra.NoArgs}
	after := cmd.Flags().String("after", "", "go on from the `cursor` that the last page gave")
	n := cmd.Flags().IntP("number", "n", 100, "how many `rows`, up to 500")
	return clientCommand(cmd, func(ctx context.Context, c *console.Console, _ []string) error { return list(c, ctx, *after, *n) })
}
