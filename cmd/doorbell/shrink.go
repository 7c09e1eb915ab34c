package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/shrink"
)

type shrinkFlags struct{ specPath, check, outPath string }

func newShrinkCommand() *cobra.Command {
	var f shrinkFlags
	cmd := &cobra.Command{
		Use:   "shrink SCENARIO",
		Short: "Make a failing scenario or fuzz file short, while the same check stays broken",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE:  f.run,
	}
	cmd.Flags().StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of the scenario's own")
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
	violation, err := violationOf(script, options, check.Name(cmp.Or(f.check, script.Violates)))
	if err != nil {
		return err
	}
	short, err := shrink.Scenario(script, options, violation.Check)
	if err != nil {
		return err
	}
	if short == nil {
		return exitWith(exitInconclusive, script.Errorf(0, "it did not fail again, so the run is not deterministic"))
	}
	if violation, err = violationOf(short, options, violation.Check); err != nil {
		return err
	}
	short.Comment = fmt.Sprintf("%s: %s", violation.Check, violation.Message)
	if short.Violates != string(violation.Check) {
		short.Violates = ""
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: %s is broken by %d of %d steps\n", violation.Check, len(short.Steps), len(script.Steps))
	if f.outPath != "" {
		return writeFile(f.outPath, []byte(short.String()))
	}
	_, err = io.WriteString(cmd.OutOrStdout(), short.String())
	return err
}

// violationOf returns the scenario's violation of the named check, or with no name its first.
func violationOf(script *scenario.Scenario, options sim.Options, name check.Name) (*check.Violation, error) {
	result, err := sim.Run(script, options)
	switch {
	case err != nil:
		return nil, err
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
