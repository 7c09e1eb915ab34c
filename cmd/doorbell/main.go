// Command doorbell tests an NVMe mediator against a modeled controller and Byzantine drivers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/realhw"
)

func main() {
	process.Trampoline()
	realhw.InitGuest()
	os.Exit(int(execute(os.Args[1:], os.Stdout, os.Stderr)))
}

func execute(args []string, stdout, stderr io.Writer) exitStatus {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return exitPass
	}
	exit := &exitError{status: exitUsage, cause: err}
	errors.As(err, &exit)
	if exit.cause != nil {
		// An error may quote a driver, or what the compiler said of its source.
		for line := range strings.Lines(fmt.Sprintln("doorbell:", exit.cause)) {
			fmt.Fprint(stderr, words.Defuse(line))
		}
	}
	return exit.status
}

// catchInterrupt has the first Ctrl-C end the context, for a command that has
// results so far to print. A second, or one at any other time, ends the process.
func catchInterrupt(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// holdInterrupts has every Ctrl-C, a closed terminal and a closed pipe only end the
// context, for a command that must give a drive back whatever happens.
func holdInterrupts(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
}

// refuseEmptyFlags keeps --spec "$UNSET" from passing under the default specification.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	return err
}

// withUsage answers a wrong count of arguments with the form that is right.
func withUsage(accepts cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if accepts(cmd, args) != nil {
			return fmt.Errorf("the arguments are %q; the form is: %s", args, cmd.UseLine())
		}
		return nil
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "doorbell",
		Short:         "Test an NVMe mediator against a modeled controller and Byzantine drivers",
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmptyFlags(cmd); err != nil {
				return err
			}
			return guardOutputs(cmd, args)
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", explainBadValue(err), cmd.CommandPath())
	})
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(
		newRunCommand(), newReplayCommand(), newShrinkCommand(), newExploreCommand(), newMergeCommand(), newImportCommand(),
		newGateCommand(), newBlueprintCommand(), newRegenCommand(),
		newHardwareCommand(), newCheckCommand(), newServeCommand(), newCompareCommand(),
		newSpecCommand(), newLogCommand(), newVersionCommand(),
	)
	readNumbersInDecimal(root)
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
