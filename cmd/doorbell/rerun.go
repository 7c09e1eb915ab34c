package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw"
)

// A rerun has every flag of the command line but these, so a new flag that describes the drive is carried without being listed.
var (
	reportFlags = []string{"out", "json", "junit", "html"}
	choiceFlags = []string{"no-devicetest", "no-scenarios", "seed", "seeds", "duration", "power-cuts", "cut"}
	// suiteOnlyFlags are carried only when the whole of that suite's stage is run again.
	suiteOnlyFlags = map[string]realhw.Suite{
		"case": realhw.InDevicetest, "status-cases": realhw.InDevicetest,
		"driver": realhw.InSeed, "workload": realhw.InSeed, "all-traces": realhw.InSeed,
	}
)

// rerunFolder keeps a rerun from replacing the evidence that led to it.
const rerunFolder = "doorbell-rerun"

type argumentsKey struct{}

// withArguments keeps the command line as it was typed. A flag's value does not always print as it was given.
func withArguments(args []string) context.Context {
	return context.WithValue(context.Background(), argumentsKey{}, args)
}

func typedArguments(cmd *cobra.Command) []string {
	args, _ := cmd.Context().Value(argumentsKey{}).([]string)
	return args
}

// typedLine is quoted for a shell.
func typedLine(cmd *cobra.Command) string {
	line := []string{cmd.Root().Name()}
	for _, arg := range typedArguments(cmd) {
		line = append(line, words.ShellQuote(arg))
	}
	return strings.Join(line, " ")
}

// addCommandLines gives a report the command line that made it, and one for each finding that runs it again.
func addCommandLines(cmd *cobra.Command, report *realhw.Report) {
	report.CommandLine = typedLine(cmd)
	for _, d := range report.Drives {
		// Only the rig tests several drives, and only when it is not given this flag.
		var onlyThisDrive []string
		if len(report.Drives) > 1 {
			onlyThisDrive = []string{"--block-bytes", fmt.Sprint(d.BlockBytes)}
		}
		for i, breach := range d.Breaches {
			d.Breaches[i].Rerun = rerunLine(cmd, realhw.Stage{Suite: realhw.InDevicetest, Name: breach.Name}, onlyThisDrive)
		}
		for i, failed := range d.FailedCommands {
			d.FailedCommands[i].Rerun = rerunLine(cmd, failed.During, onlyThisDrive)
		}
		for i, v := range report.Violations {
			if v.Drive == d.Serial {
				report.Violations[i].Rerun = rerunLine(cmd, v.During, onlyThisDrive)
			}
		}
	}
}

// rerunLine is the shell command that runs one stage alone. It is empty for the zero stage.
func rerunLine(cmd *cobra.Command, stage realhw.Stage, moreFlags []string) string {
	if stage.Suite == "" {
		return ""
	}
	line := slices.Concat([]string{cmd.CommandPath()}, carriedFlags(cmd, stage), moreFlags)
	switch {
	case stage.Name != "":
		line = append(line, "--case", words.ShellQuote(stage.Name))
	case stage.Suite == realhw.InSeed:
		line = append(line, fmt.Sprintf("--no-devicetest --no-scenarios --seed %d --seeds 1", stage.Seed))
	case !cmd.Flags().Changed("case"):
		line = append(line, "--no-scenarios --seeds 0")
	}
	line = append(line, "--out", rerunFolder)
	// A scenario's name is its path as it was given, so the paths must stay as they are.
	if paths := cmd.Flags().Args(); len(paths) > 0 && (stage.Suite == realhw.InScenario || stage.Name == "" && cmd.Flags().Changed("case")) {
		// Without this mark, the user can add flags at the end.
		if slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "-") }) {
			line = append(line, "--")
		}
		for _, path := range paths {
			line = append(line, words.ShellQuote(path))
		}
	}
	return strings.Join(line, " ")
}

// carriedFlags parses the typed command line again, and returns the flags that apply to the stage, quoted and in their order.
func carriedFlags(cmd *cobra.Command, stage realhw.Stage) (carried []string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	// These arguments have been parsed once, so there is no error.
	_ = flags.ParseAll(typedArguments(cmd), func(flag *pflag.Flag, value string) error {
		suite, isOfOneSuite := suiteOnlyFlags[flag.Name]
		switch {
		case slices.Contains(reportFlags, flag.Name), slices.Contains(choiceFlags, flag.Name):
		case isOfOneSuite && (suite != stage.Suite || stage.Name != ""):
		case flag.NoOptDefVal == "":
			carried = append(carried, "--"+flag.Name, words.ShellQuote(value))
		case value == flag.NoOptDefVal:
			carried = append(carried, "--"+flag.Name)
		default:
			carried = append(carried, "--"+flag.Name+"="+words.ShellQuote(value))
		}
		return nil
	})
	return carried
}
