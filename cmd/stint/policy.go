package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/stint/stint/internal/cli"
	"github.com/stint/stint/internal/cli/inspect"
)

func checkCommand() *cobra.Command {
	var config inspect.CheckConfig
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate a policy, and say in plain words what each rule allows",
		Long: "Check reports every mistake in a policy file with its line and a way out. For a valid file it says\n" +
			"what each rule allows, and warns of rules that a caller can dodge and plans that cannot be used in full.",
		Example: "  stint check stint.yaml\n  stint check --strict --no-keys stint.yaml   # in CI",
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if len(paths) == 0 {
				return errors.New("name a policy file, as in \"stint check stint.yaml\"")
			}
			for _, path := range paths {
				err = errors.Join(err, inspect.Check(cmd.OutOrStdout(), cmd.ErrOrStderr(), path, config))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&config.JSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&config.Strict, "strict", false, "fail on a warning too")
	cmd.Flags().BoolVar(&config.NoKeys, "no-keys", false, "do not read or check the secrets and key files that the policy names")
	return cmd
}

func explainCommand() *cobra.Command {
	var (
		q      inspect.Question
		path   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "explain [METHOD] PATH",
		Short: "Show which rules and keys a request would meet",
		Long:  "Explain puts one request to a policy file, with no usage so far. PATH may be a whole URL; nothing is sent to it.",
		Example: "  stint explain --config stint.yaml POST /login --data '{\"email\": \"a@example.com\"}'\n" +
			"  stint explain /search --user u_42 --plan vip",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch len(args) {
			case 1:
				q.Target = args[0]
			case 2:
				q.Method, q.Target = args[0], args[1]
			default:
				return errors.New("describe one request, as in \"stint explain POST /login\"")
			}
			path = cmp.Or(path, os.Getenv("STINT_CONFIG"))
			if _, err := os.Stat("stint.yaml"); path == "" && err != nil {
				return errors.New(`there is no stint.yaml here; name the policy with --config FILE, or write one with "stint init"`)
			}
			return inspect.Explain(cmd.Context(), cmd.OutOrStdout(), cmp.Or(path, "stint.yaml"), q, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&path, "config", "c", "", "the policy `FILE` (default $STINT_CONFIG, or stint.yaml)")
	flags.StringVar(&q.Peer, "ip", "192.0.2.1", "the `ADDRESS` that connects")
	flags.StringArrayVarP(&q.Headers, "header", "H", nil, "a header `LINE`, as in 'X-Api-Key: …'; may be repeated")
	flags.StringVarP(&q.Body, "data", "d", "", "the `BODY`, in JSON or as a form")
	flags.StringArrayVar(&q.Attrs, "attr", nil, "an attribute, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&q.Identity.User, "user", "", "take the caller for this verified `USER`")
	flags.StringVar(&q.Identity.Org, "org", "", "take the caller for a member of this `ORG`")
	flags.StringVar(&q.Identity.Plan, "plan", "", "take the caller to be on this `PLAN`")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func initCommand() *cobra.Command {
	var schemaOnly bool
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a policy to start from",
		Long: "Write a commented policy to FILE (default stint.yaml; - prints it), and its JSON\n" +
			"Schema beside it as " + cli.SchemaFile + ", for editors. No file is overwritten.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if schemaOnly && len(args) > 0 {
				return fmt.Errorf("--schema prints, and takes no file; write: stint init --schema > %s", cli.SchemaFile)
			}
			if schemaOnly {
				return cli.PrintSchema(cmd.OutOrStdout())
			}
			return cli.Init(cmd.OutOrStdout(), append(args, "stint.yaml")[0])
		},
	}
	cmd.Flags().BoolVar(&schemaOnly, "schema", false, "only print the JSON Schema")
	return cmd
}
