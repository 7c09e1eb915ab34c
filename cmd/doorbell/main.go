// Command doorbell tests an NVMe mediator against a modeled controller and Byzantine drivers.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

func main() { os.Exit(int(execute(os.Args[1:], os.Stdout, os.Stderr))) }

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
	root.AddCommand(newLogCommand())
	return root
}
