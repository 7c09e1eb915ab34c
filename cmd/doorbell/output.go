package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/report"
)

// withJSONFlag gives a command the flag that [printEither] reads.
func withJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print one JSON object instead of text")
	return cmd
}

// withReportFlags gives a command the flags that [finishWith] reads.
func withReportFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("junit", "", "also write JUnit XML to `FILE`")
	return withJSONFlag(cmd)
}

// withSummaryFlags gives a command the flags that [finishSummary] reads.
func withSummaryFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("verbose", false, "print the full report instead of one screen")
	return withPageFlags(cmd)
}

// withPageFlags adds --html to those of [withReportFlags].
func withPageFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("html", "", "also write the report as a web page to `FILE`")
	return withReportFlags(cmd)
}

// flagValue and isOn take the name of a flag that the command has.
func flagValue(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }
func isOn(cmd *cobra.Command, name string) bool        { return flagValue(cmd, name) == "true" }

var verdictStatuses = map[sim.Verdict]exitStatus{sim.Pass: exitPass, sim.Violation: exitViolation, sim.Inconclusive: exitInconclusive}

// finishSummary writes the summary in every form that was asked for, and ends with its verdict.
func finishSummary(cmd *cobra.Command, summary *campaign.Summary, options report.HTMLOptions, trouble error) error {
	text := report.Brief
	if isOn(cmd, "verbose") {
		text = report.Text
	}
	trouble = errors.Join(trouble, writeOutput(cmd, flagValue(cmd, "html"), func(w io.Writer) error { return report.HTML(w, summary, options) }))
	return finishWith(cmd, summary, summary.Verdict, trouble, text, report.JSON, report.JUnit)
}

// finishCampaign takes what running or merging a campaign returned, and first puts a page beside each scenario that it saved.
func finishCampaign(cmd *cobra.Command, summary *campaign.Summary, trouble error) error {
	if summary == nil {
		return trouble
	}
	for i, failure := range summary.Failures {
		if failure.Path == "" {
			continue
		}
		path := strings.TrimSuffix(failure.Path, ".scenario") + ".html"
		err := atomicfile.Write(path, func(w io.Writer) error { return report.FailureHTML(w, summary, i, report.HTMLOptions{}) })
		if err == nil {
			summary.Failures[i].Page = path
		}
		trouble = errors.Join(trouble, err)
	}
	return finishSummary(cmd, summary, report.HTMLOptions{}, trouble)
}

// finishWith prints a result, and ends with its verdict. The trouble is what has gone wrong so far in writing files.
func finishWith[R any](cmd *cobra.Command, result R, verdict sim.Verdict, trouble error, text, json, junit func(io.Writer, R) error) error {
	// The file comes first, since the reader of standard output may have gone, or never read.
	trouble = errors.Join(trouble, writeOutput(cmd, flagValue(cmd, "junit"), bind(junit, result)), printEither(cmd, bind(text, result), bind(json, result)))
	return exitWith(verdictStatuses[verdict], trouble)
}

// bind turns a function that writes any result into one that writes this one.
func bind[R any](write func(io.Writer, R) error, result R) func(io.Writer) error {
	return func(w io.Writer) error { return write(w, result) }
}

// writeOrPrint writes the file that --out names, or else to standard output.
func writeOrPrint(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	if path == "" {
		return write(cmd.OutOrStdout())
	}
	return writeOutput(cmd, path, write)
}

// writeOutput writes the file that a flag names, whole or not at all. It does nothing for no path.
func writeOutput(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	// Replacing the file behind /dev/stdout would lose all else that goes there.
	for _, stream := range []io.Writer{cmd.OutOrStdout(), cmd.ErrOrStderr()} {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, fileBehind(stream)) {
			return write(stream)
		}
	}
	return atomicfile.Write(path, write)
}

var progressLineInterval = 30 * time.Second

// showProgress draws a bar on a terminal. Elsewhere it prints a line now and then,
// so that a CI log shows life. A total of zero is unknown.
func showProgress(stderr io.Writer, total uint64) (update func(runs uint64), done func()) {
	if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		last := time.Now()
		return func(runs uint64) {
			if time.Since(last) >= progressLineInterval {
				last = time.Now()
				fmt.Fprintf(stderr, "doorbell: %d runs so far\n", runs)
			}
		}, func() {}
	}
	limit := int64(total)
	if limit <= 0 {
		limit = -1
	}
	bar := progressbar.NewOptions64(limit, progressbar.OptionSetWriter(stderr), progressbar.OptionShowCount(),
		progressbar.OptionShowIts(), progressbar.OptionSetItsString("runs"), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop a campaign.
	return func(runs uint64) { _ = bar.Set64(int64(runs)) }, func() { _ = bar.Finish() }
}

// notifier returns a function that tells the user something on standard error.
func notifier(cmd *cobra.Command) func(string) {
	return func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "doorbell:", words.Printable(text)) }
}

// printEither prints text, or JSON if the command's --json is set.
func printEither(cmd *cobra.Command, text, json func(io.Writer) error) error {
	if isOn(cmd, "json") {
		return json(cmd.OutOrStdout())
	}
	return text(cmd.OutOrStdout())
}

// printValue is [printEither] for a result whose JSON is its own fields, on one line.
func printValue[V any](cmd *cobra.Command, value V, text string) error {
	return printEither(cmd, bind(writeString, text), func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

func writeString(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}
