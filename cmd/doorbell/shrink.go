package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

type shrinkFlags struct{ specPath, driver, check, outPath string }

func newShrinkCommand() *cobra.Command {
	var f shrinkFlags
	cmd := &cobra.Command{
		Use:   "shrink SCENARIO",
		Short: "Make a failing scenario or fuzz file short, while the same check stays broken",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE:  f.run,
	}
	cmd.Flags().StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of the scenario's own")
	cmd.Flags().StringVar(&f.driver, "driver", "", driverUsage)
	cmd.Flags().StringVar(&f.check, "check", "", "keep the check `NAME` broken, of several that are")
	cmd.Flags().StringVar(&f.outPath, "out", "", "write to `FILE` instead of standard output")
	return cmd
}

func (f *shrinkFlags) run(cmd *cobra.Command, args []string) (err error) {
	var options sim.Options
	if options.Spec, err = loadSpec(f.specPath); err != nil {
		return err
	}
	script, err := readRun(args[0], options)
	if err != nil {
		return err
	}
	if options.Spec != nil {
		// The result has to fail on its own.
		script.Spec, script.SpecLines = options.Spec.Source(), nil
	}
	loaded, err := loadDriver(cmd, f.driver, &options)
	if err != nil {
		return err
	}
	defer loaded.close()
	if f.driver != "" {
		script = script.WithDriver(options.Driver)
	}
	result, err := sim.Run(script, options)
	if err != nil {
		return err
	}
	violation, err := violationOf(script, result, check.Name(cmp.Or(f.check, script.Violates)))
	if err != nil {
		return err
	}
	failure, err := campaign.Explain(script, result, options, violation.Check)
	if err != nil {
		return exitWith(exitInconclusive, script.Errorf(0, "%v", err))
	}
	short := failure.Scenario
	if short.Violates != string(violation.Check) {
		short.Violates = ""
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: %s is broken by %d of %d steps\n", violation.Check, len(short.Steps), len(script.Steps))
	write := func(w io.Writer) error {
		_, err := io.WriteString(w, short.String())
		return err
	}
	if f.outPath == "" {
		return write(cmd.OutOrStdout())
	}
	return writeOutput(cmd, f.outPath, write)
}

// violationOf returns the scenario's violation of the named check, or with no name its first.
func violationOf(script *scenario.Scenario, result *sim.Result, name check.Name) (*check.Violation, error) {
	switch {
	case len(result.Violations) == 0:
		return nil, script.Errorf(0, "it breaks no check, so there is nothing to shrink")
	case name == "":
		return &result.Violations[0], nil
	case result.Broke(name) != nil:
		return result.Broke(name), nil
	}
	var broken []check.Name
	for _, violation := range result.Violations {
		broken = append(broken, violation.Check)
	}
	return nil, script.Errorf(0, "it does not break %q, only %v", name, broken)
}
