package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/report"
	"github.com/doorbell/doorbell/sim/scenario"
)

type replayFlags struct {
	specPath, driver string
	trace            bool
	output           summaryFlags
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay [SCENARIO|DIR ...]",
		Short: "Run scenario files or fuzz files, or with none the embedded corpus",
		RunE:  f.run,
	}
	cmd.Flags().StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of each scenario's own")
	cmd.Flags().StringVar(&f.driver, "driver", "", driverUsage)
	cmd.Flags().BoolVar(&f.trace, "trace", false, "print every event (to standard error, with --json)")
	f.output.register(cmd)
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command, paths []string) (err error) {
	var config campaign.ReplayConfig
	if config.Sim.Spec, err = loadSpec(f.specPath); err != nil {
		return err
	}
	scripts, err := loadRuns(paths, config.Sim)
	if err != nil {
		return err
	}
	loaded, err := loadDriver(cmd, f.driver, &config.Sim)
	if err != nil {
		return err
	}
	defer loaded.close()
	for i := 0; i < len(scripts) && f.driver != ""; i++ {
		scripts[i] = scripts[i].WithDriver(config.Sim.Driver)
	}
	// A reader of the traces that goes away does not stop the runs, whose reports may be wanted.
	var traceErr error
	if f.trace {
		out := cmd.OutOrStdout()
		if f.output.json {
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
	return f.output.finish(cmd, summary, report.HTMLOptions{SpecPath: f.specPath}, traceErr)
}

func loadScenarios(paths []string) ([]*scenario.Scenario, error) {
	return loadRuns(paths, sim.Options{})
}

// loadRuns reads files and folders, or with no path the embedded corpus. The options are for decoding tapes.
func loadRuns(paths []string, options sim.Options) (scripts []*scenario.Scenario, err error) {
	if len(paths) == 0 {
		return scenario.ReadFS(corpus.FS(), "corpus")
	}
	for _, path := range paths {
		found := make([]*scenario.Scenario, 1)
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			found, err = readRuns(path, options)
		} else {
			found[0], err = readRun(path, options)
		}
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, found...)
	}
	return scripts, nil
}
