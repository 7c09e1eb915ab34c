// Command doorbell tests an NVMe mediator against a modeled controller and Byzantine drivers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(int(execute(os.Args[1:], os.Stdout, os.Stderr))) }

func execute(args []string, stdout, stderr io.Writer) exitStatus {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// The first Ctrl-C asks for the results so far. A second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitPass
	}
	exit := &exitError{status: exitUsage, cause: err}
	errors.As(err, &exit)
	if exit.cause != nil {
		fmt.Fprintln(stderr, "doorbell:", exit.cause)
	}
	return exit.status
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "doorbell",
		Short:         "Test an NVMe mediator against a modeled controller and Byzantine drivers",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(newRunCommand(), newReplayCommand(), newSpecCommand(), newLogCommand(), newVersionCommand())
	return root
}

// newGroup makes a command that only holds others. Naming none of them is bad usage.
func newGroup(name, summary string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("%s needs a subcommand; see doorbell %[1]s --help", name)
		},
	}
	group.AddCommand(commands...)
	return group
}
