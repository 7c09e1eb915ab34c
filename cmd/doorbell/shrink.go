package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

type shrinkFlags struct {
	simFlags
	check, outPath string
}

func newShrinkCommand() *cobra.Command {
	var f shrinkFlags
	cmd := newCommand("shrink SCENARIO", "Shorten a failing scenario or fuzz file, so that it still breaks the same check", cobra.ExactArgs(1), f.run)
	cmd.Flags().StringVar(&f.spec, "spec", "", "enforce the specification in `FILE` instead of the scenario's own")
	cmd.Flags().StringVar(&f.driver, "driver", "", driverUsage)
	cmd.Flags().StringVar(&f.check, "check", "", "if several checks are broken, keep the one called `NAME` broken")
	cmd.Flags().StringVar(&f.outPath, "out", "", "write to `FILE` instead of standard output")
	return cmd
}

func (f *shrinkFlags) run(cmd *cobra.Command, args []string) error {
	options, err := f.load()
	if err != nil {
		return err
	}
	script, err := inputfile.Run(args[0], options)
	if err != nil {
		return err
	}
	if options.Spec != nil {
		// The result has to fail on its own.
		script.Spec, script.SpecLines = options.Spec.Source(), nil
	}
	if err := f.loadDriver(cmd, &options); err != nil {
		return err
	}
	defer f.close()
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
	return writeOrPrint(cmd, f.outPath, bind(writeString, short.String()))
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
