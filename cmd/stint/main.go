// Stint keeps an API up and fair, with rate limits, concurrency limits and load
// shedding. Run "stint help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // a policy's timezone must work in an empty container

	"github.com/spf13/cobra"

	"github.com/stint/stint/internal/request/identity"
)

func main() {
	// The first signal cancels the command's context, and a second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(os.Stderr, "stint:", identity.ConcealShapes(err.Error())) // it may quote an argument, and end up in a job's log
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "stint",
		Short:         "Stint keeps an API up and fair, with rate limits, concurrency limits and load shedding.",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run:", demoCommand(), serveCommand())
	group("Write a policy:", initCommand(), checkCommand(), explainCommand(), suggestCommand(), replayCommand(), importCommand())
	group("Watch and act on a running server:",
		statusCommand(), topCommand(), usageCommand(), resetCommand(), blockCommand(), exemptCommand(), shadowCommand(), liftCommand())
	group("Manage customers:", accountCommand(), apikeyCommand())
	root.AddCommand(versionCommand())
	root.SetFlagErrorFunc(flagError)
	explainArgs(root)
	return root
}

// release is set by the linker in a release build: -X main.release=v1.2.3.
var release string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "stint %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

// version is the release, or else what Go recorded of the module or the commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
