package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/explore"
	"github.com/doorbell/doorbell/sim/report"
)

type exploreFlags struct {
	config   explore.Config
	specPath string
	duration time.Duration
	json     bool
}

func newExploreCommand() *cobra.Command {
	var f exploreFlags
	cmd := &cobra.Command{
		Use:   "explore",
		Short: "Try every order of events and every kind of move, within small bounds",
		Args:  withUsage(cobra.NoArgs),
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags, bounds, defaults := cmd.Flags(), &f.config.Bounds, explore.DefaultBounds()
	flags.IntVar(&bounds.Requests, "requests", defaults.Requests, "submit `N` requests")
	flags.IntVar(&bounds.Slots, "slots", defaults.Slots, "give the mediator `N` slots")
	flags.IntVar(&bounds.Drivers, "drivers", defaults.Drivers, "share the requests among up to `N` drivers")
	flags.IntVar(&bounds.Moves, "moves", defaults.Moves, "make up to `N` hostile moves")
	flags.IntVar(&bounds.Crashes, "crashes", defaults.Crashes, "crash or cut the power up to `N` times")
	flags.IntVar(&bounds.Expiries, "expiries", defaults.Expiries, "let the tokens expire up to `N` times")
	flags.StringVar(&f.specPath, "spec", "", "enforce the specification in `FILE` instead of the NVMe one")
	flags.IntVar(&f.config.Jobs, "jobs", 0, "do `J` runs at once (default: one for each core)")
	flags.DurationVar(&f.duration, "duration", 0, "give up after the time `D`, such as 10m")
	flags.StringVar(&f.config.OutDir, "out", "doorbell-out", "write the scenario of each violation into `DIR`")
	flags.BoolVar(&f.json, "json", false, "print one JSON object instead of text")
	return cmd
}

func (f *exploreFlags) run(cmd *cobra.Command) (err error) {
	config := f.config
	if cmd.Flags().Changed("jobs") && (config.Jobs < 1 || config.Jobs > explore.MaxJobs) {
		return fmt.Errorf("--jobs must be from 1 to %d", explore.MaxJobs)
	}
	if cmd.Flags().Changed("duration") && f.duration <= 0 {
		return errors.New("--duration must be above zero")
	}
	if config.Spec, err = loadSpec(f.specPath); err != nil {
		return err
	}
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	if f.duration > 0 {
		ctx, stop = context.WithTimeout(ctx, f.duration)
		defer stop()
	}
	update, done := showProgress(cmd.ErrOrStderr(), 0)
	config.OnProgress = update
	found, err := explore.Run(ctx, config)
	done()
	if found == nil {
		return err
	}
	write := report.ExplorationText
	if f.json {
		write = report.ExplorationJSON
	}
	return exitWith(verdictStatuses[found.Verdict], errors.Join(err, write(cmd.OutOrStdout(), found)))
}
