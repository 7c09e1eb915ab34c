package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/compare"
)

func newCompareCommand() *cobra.Command {
	var config compare.Config
	var inputs simFlags
	cmd := newCommand("compare", "Run the same attacks against four defences, and show which did damage", cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		options, err := inputs.load()
		if err != nil {
			return err
		}
		config.Spec = options.Spec
		ctx, stop := catchInterrupt(cmd)
		defer stop()
		table, err := compare.Run(ctx, config)
		if err != nil {
			return exitWith(exitInconclusive, err)
		}
		return exitWith(verdictStatuses[table.Verdict], printEither(cmd, table.WriteText, table.WriteJSON))
	})
	cmd.Flags().Uint64Var(&config.Seed, "seed", 0, "draw the workloads from seed `N`")
	cmd.Flags().StringVar(&inputs.spec, "spec", "", "have the mediator enforce the specification in `FILE` instead of the NVMe one")
	cmd.AddCommand(newStaleCommand())
	return withJSONFlag(cmd)
}

func newStaleCommand() *cobra.Command {
	var config compare.StaleConfig
	var svgPath string
	cmd := newCommand("stale", "Measure how often correct proposals lose a race, by number of drivers and queue depth", cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		ctx, stop := catchInterrupt(cmd)
		defer stop()
		found, err := compare.Stale(ctx, config)
		if unsound, ok := errors.AsType[*compare.UnsoundError](err); ok {
			return exitWith(verdictStatuses[unsound.Verdict], err)
		} else if errors.Is(err, context.Canceled) {
			return exitWith(exitInconclusive, errors.New("it was interrupted"))
		} else if err != nil {
			return err
		}
		return errors.Join(writeOutput(cmd, svgPath, found.WriteSVG), printEither(cmd, found.WriteText, found.WriteJSON))
	})
	cmd.Flags().Uint64Var(&config.Seeds, "seeds", compare.DefaultStaleSeeds, "run `K` seeds for each point")
	cmd.Flags().StringVar(&config.Driver, "driver", "reference", "measure the built-in driver `NAME`")
	cmd.Flags().StringVar(&svgPath, "svg", "", "also write a plot to `FILE`")
	requireAboveZero(cmd, "seeds")
	return withJSONFlag(cmd)
}
