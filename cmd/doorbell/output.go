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

// outputFlags choose how a result is printed.
type outputFlags struct {
	json      bool
	junitPath string
}

func (o *outputFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, jsonUsage)
	cmd.Flags().StringVar(&o.junitPath, "junit", "", "also write JUnit XML to `FILE`")
}

var verdictStatuses = map[sim.Verdict]exitStatus{sim.Pass: exitPass, sim.Violation: exitViolation, sim.Inconclusive: exitInconclusive}

// summaryFlags are the output flags of the commands that end with a campaign's summary.
type summaryFlags struct {
	outputFlags
	verbose  bool
	htmlPath string
}

func (f *summaryFlags) register(cmd *cobra.Command) {
	f.outputFlags.register(cmd)
	cmd.Flags().BoolVar(&f.verbose, "verbose", false, "print the full report instead of one screen")
	cmd.Flags().StringVar(&f.htmlPath, "html", "", "also write the report as a web page to `FILE`")
}

// finish writes the summary in every form that was asked for, and ends with its verdict.
func (f *summaryFlags) finish(cmd *cobra.Command, summary *campaign.Summary, options report.HTMLOptions, trouble error) error {
	text := report.Brief
	if f.verbose {
		text = report.Text
	}
	trouble = errors.Join(trouble, writeOutput(cmd, f.htmlPath, func(w io.Writer) error { return report.HTML(w, summary, options) }))
	return finishWith(&f.outputFlags, cmd, summary, summary.Verdict, trouble, text, report.JSON, report.JUnit)
}

// finishCampaign takes what running or merging a campaign returned, and first puts a page beside each scenario that it saved.
func (f *summaryFlags) finishCampaign(cmd *cobra.Command, summary *campaign.Summary, trouble error) error {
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
	return f.finish(cmd, summary, report.HTMLOptions{}, trouble)
}

// finishWith prints a result, and ends with its verdict. The trouble is what has gone wrong so far in writing files.
func finishWith[R any](o *outputFlags, cmd *cobra.Command, result R, verdict sim.Verdict, trouble error, text, json, junit func(io.Writer, R) error) error {
	// The file comes first, since the reader of standard output may have gone, or never read.
	trouble = errors.Join(trouble, writeReport(cmd, o.junitPath, result, junit), printResult(cmd, result, text, json))
	return exitWith(verdictStatuses[verdict], trouble)
}

// writeReport is [writeOutput] for the reports that take a result.
func writeReport[R any](cmd *cobra.Command, path string, result R, write func(io.Writer, R) error) error {
	return writeOutput(cmd, path, func(w io.Writer) error { return write(w, result) })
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

// printResult prints a result as text, or as JSON if the command's --json is set.
func printResult[R any](cmd *cobra.Command, result R, text, json func(io.Writer, R) error) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return json(cmd.OutOrStdout(), result)
	}
	return text(cmd.OutOrStdout(), result)
}

// printValue is [printResult] for a result whose JSON is its own fields, on one line.
func printValue[V any](cmd *cobra.Command, value V, text string) error {
	return printResult(cmd, value, func(w io.Writer, _ V) error { return writeString(w, text) }, func(w io.Writer, v V) error { return json.NewEncoder(w).Encode(v) })
}

// withJSONFlag gives a command the flag that [printResult] reads.
func withJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, jsonUsage)
	return cmd
}

func writeString(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}
