// Command doorbell tests an NVMe mediator against a modeled controller and hostile drivers.
//
// It only parses flags and chooses outputs: all that it does is also a Go API. Results go to standard
// output, and progress to standard error. Before any command runs, flags.go refuses values that cannot
// be meant, and guard.go outputs that would destroy a file. A new flag that takes a path needs a row in guard.go.
//
// default.pgo is a processor profile of a default campaign, which the compiler optimizes the command for.
// A stale one costs only speed. After large changes to the simulator, make it again:
//
//	go test ./sim/campaign -run '^$' -bench DefaultCampaign -benchtime 180s -cpuprofile cpu.prof
//	go tool pprof -proto -hide sha256 -output cmd/doorbell/default.pgo cpu.prof
//
// SHA-256 is hidden because the compiler would inline it, and then put the state of each hash on the heap.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/internal/release"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux"
)

func main() {
	process.Trampoline()
	realhw.InitGuest()
	linux.InitGuest()
	os.Exit(int(execute(os.Args[1:], os.Stdout, os.Stderr)))
}

func execute(args []string, stdout, stderr io.Writer) exitStatus {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(withArguments(args))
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

// newCommand makes a command that answers a wrong count of arguments with the form that is right.
func newCommand(use, summary string, accepts cobra.PositionalArgs, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: summary, RunE: run, Args: func(cmd *cobra.Command, args []string) error {
		if accepts(cmd, args) != nil {
			return fmt.Errorf("the arguments are %q; the form is: %s", args, cmd.UseLine())
		}
		return nil
	}}
}

// openArgument opens a file, or standard input for "-", and returns what messages should call it.
func openArgument(cmd *cobra.Command, path string) (name string, file io.ReadCloser, err error) {
	if path == "-" {
		return "standard input", io.NopCloser(cmd.InOrStdin()), nil
	}
	file, err = os.Open(path)
	return words.Printable(path), file, err
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "doorbell",
		Long: `Doorbell tests a mediator: the trusted layer that checks each command an untrusted NVMe
driver proposes before the device sees it.

Start with "doorbell run". To test a driver use "doorbell gate", and for a real drive "doorbell hw".
The exit status is 0 for a pass, 1 for a violation, 2 for bad input and 3 for an inconclusive result.`,
		SilenceUsage:  true,
		SilenceErrors: true,

		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if err := checkFlags(cmd); err != nil {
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

func newVersionCommand() *cobra.Command {
	return newCommand("version", "Print the version; a seed gives the same run only within one version", cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "doorbell %s %s %s/%s\n", release.OwnVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	})
}
