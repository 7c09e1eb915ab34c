package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/logreport"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

func newLogCommand() *cobra.Command {
	return newGroup("log", "Read a mediator's commit log",
		newLogSubcommand("show", "Print each record of a commit log, and the commands whose outcome is unknown", logreport.Show),
		newLogSubcommand("verify", "Check a commit log's checksums, hash chain and outcomes", logreport.Verify),
	)
}

func newLogSubcommand(name, short string, printer func(out *bufio.Writer, log io.Reader, asJSON bool) error) *cobra.Command {
	command := newCommand(name+" FILE", short, cobra.ExactArgs(1), nil)
	command.Long = short + ". A FILE of - is standard input.\n\n" +
		"The exit status is 0 for a sound log, even if its last record is torn; 1 for damage; 2 for a file\nthat is not a log; and 3 for a log with no record."
	command.RunE = func(cmd *cobra.Command, args []string) error {
		name, log, err := openArgument(cmd, args[0])
		if err != nil {
			return err
		}
		defer log.Close()
		out := bufio.NewWriter(cmd.OutOrStdout())
		logErr := printer(out, log, isOn(cmd, "json"))
		writeErr := out.Flush()
		if logErr == nil {
			return writeErr
		}
		err = errors.Join(fmt.Errorf("%s: %w", name, logErr), writeErr)
		switch {
		case errors.As(logErr, new(*commitlog.DamageError)):
			return exitWith(exitViolation, err)
		case errors.Is(logErr, logreport.ErrNoRecord):
			return exitWith(exitInconclusive, err)
		}
		return err
	}
	return withJSONFlag(command)
}
