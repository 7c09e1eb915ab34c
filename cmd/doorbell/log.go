package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/logreport"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

func newLogCommand() *cobra.Command {
	return newGroup("log", "Read a mediator's commit log",
		newLogSubcommand("show", "Print each record of a commit log, and the commands whose outcome is unknown", logreport.Show),
		newLogSubcommand("verify", "Check a commit log's checksums, hash chain and outcomes", logreport.Verify),
	)
}

func newLogSubcommand(name, short string, printer func(out *bufio.Writer, log logreport.Reader, asJSON bool) error) *cobra.Command {
	command := newCommand(name+" LOG", short, cobra.ExactArgs(1), nil)
	command.Long = short + ".\nLOG is a folder of segments, which may be in use; one segment; a version 1 file; or - for standard input.\n\n" +
		"The exit status is 0 for a sound log, even with a torn tail; 1 for damage; 2 for something\nthat is not a log; and 3 for a log with no record."
	command.RunE = func(cmd *cobra.Command, args []string) error {
		name, log, opened, err := openLogArgument(cmd, args[0])
		if err != nil {
			return err
		}
		defer opened.Close()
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

func openLogArgument(cmd *cobra.Command, path string) (name string, _ logreport.Reader, _ io.Closer, _ error) {
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		folder := commitlog.NewFolderReader(path)
		return words.Printable(path), folder, folder, nil
	}
	name, file, err := openArgument(cmd, path)
	return name, commitlog.NewReader(file), file, err
}
