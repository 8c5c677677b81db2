package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/stint/stint/policy"
)

const schemaFile = "stint.schema.json"

func initCommand() *cobra.Command {
	var schemaOnly bool
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a policy to start from",
		Long: "Write a commented policy to FILE (default stint.yaml; - prints it), and its JSON\n" +
			"Schema beside it as " + schemaFile + ", for editors. No file is overwritten.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			path, out := append(args, "stint.yaml")[0], cmd.OutOrStdout()
			switch {
			case schemaOnly && len(args) > 0:
				return fmt.Errorf("--schema prints, and takes no file; write: stint init --schema > %s", schemaFile)
			case schemaOnly:
				_, err = fmt.Fprint(out, policy.Schema())
			case path == "-":
				_, err = fmt.Fprint(out, policy.Starter())
			default:
				if err = writeStarter(path); err == nil {
					_, err = fmt.Fprintf(out, "Wrote %s. Next:\n  stint check %[1]s\n  stint serve --config %[1]s --upstream http://127.0.0.1:3000\n", path)
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&schemaOnly, "schema", false, "only print the JSON Schema")
	return cmd
}

func writeStarter(path string) error {
	err := writeNew(path, "# yaml-language-server: $schema="+schemaFile+"\n"+policy.Starter())
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists, and is unchanged; name another file, or print the policy with: stint init -", path)
	}
	if err == nil {
		err = writeNew(filepath.Join(filepath.Dir(path), schemaFile), policy.Schema())
	}
	if errors.Is(err, fs.ErrExist) {
		return nil // another policy in the folder brought it
	}
	return err
}

func writeNew(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // the user names it, and it holds no secret
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
