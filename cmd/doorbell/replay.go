package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/report"
	"github.com/doorbell/doorbell/sim/scenario"
)

type replayFlags struct {
	simFlags
	trace bool
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	cmd := newCommand("replay [SCENARIO|DIR ...]", "Run scenario files or fuzz files; with no argument, run the built-in corpus", cobra.ArbitraryArgs, f.run)
	cmd.Flags().StringVar(&f.spec, "spec", "", "enforce the specification in `FILE` instead of each scenario's own")
	cmd.Flags().StringVar(&f.driver, "driver", "", driverUsage)
	cmd.Flags().BoolVar(&f.trace, "trace", false, "print every event (to standard error, with --json)")
	return withSummaryFlags(cmd)
}

func (f *replayFlags) run(cmd *cobra.Command, paths []string) (err error) {
	var config campaign.ReplayConfig
	if config.Sim, err = f.load(); err != nil {
		return err
	}
	scripts, err := inputfile.Runs(paths, config.Sim)
	if err != nil {
		return err
	}
	if err := f.loadDriver(cmd, &config.Sim); err != nil {
		return err
	}
	defer f.close()
	for i := 0; i < len(scripts) && f.driver != ""; i++ {
		scripts[i] = scripts[i].WithDriver(config.Sim.Driver)
	}
	// A reader of the traces that goes away does not stop the runs, whose reports may be wanted.
	var traceErr error
	if f.trace {
		out := cmd.OutOrStdout()
		if isOn(cmd, "json") {
			out = cmd.ErrOrStderr()
		}
		config.OnResult = func(script *scenario.Scenario, result *sim.Result) error {
			if traceErr != nil {
				return nil
			}
			if len(scripts) > 1 {
				fmt.Fprintf(out, "== %s\n", script.File)
			}
			traceErr = result.Trace.WriteText(out)
			fmt.Fprintln(out)
			return nil
		}
	}
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	summary, err := campaign.Replay(ctx, scripts, config)
	if err != nil {
		return err
	}
	return finishSummary(cmd, summary, report.HTMLOptions{SpecPath: f.spec}, traceErr)
}

func newCheckCommand() *cobra.Command {
	return withSummaryFlags(newCommand("check TRACE|DIR ...", "Run the checks again on traces that were saved from hardware, or on a whole output folder", cobra.MinimumNArgs(1), func(cmd *cobra.Command, paths []string) error {
		summary, err := campaign.Recheck(paths)
		if err != nil {
			return err
		}
		return finishSummary(cmd, summary, report.HTMLOptions{}, nil)
	}))
}
