package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/compare"
)

func newCompareCommand() *cobra.Command {
	var (
		config   compare.Config
		specPath string
		json     bool
	)
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Run the same attacks against four defences, and show which did damage",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Spec, err = loadSpec(specPath); err != nil {
				return err
			}
			ctx, stop := catchInterrupt(cmd)
			defer stop()
			table, err := compare.Run(ctx, config)
			if err != nil {
				return exitWith(exitInconclusive, err)
			}
			return exitWith(verdictStatuses[table.Verdict], writeComparison(cmd.OutOrStdout(), table, json))
		},
	}
	cmd.Flags().Uint64Var(&config.Seed, "seed", 0, "draw the workloads from seed `N`")
	cmd.Flags().StringVar(&specPath, "spec", "", "have the mediator enforce the specification in `FILE` instead of the NVMe one")
	cmd.Flags().BoolVar(&json, "json", false, "print one JSON object instead of text")
	cmd.AddCommand(newStaleCommand())
	return cmd
}

func newStaleCommand() *cobra.Command {
	var (
		config  compare.StaleConfig
		svgPath string
		json    bool
	)
	cmd := &cobra.Command{
		Use:   "stale",
		Short: "Measure how often honest proposals go stale, by number of planners and depth",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.Seeds == 0 {
				return errors.New("--seeds must be above zero")
			}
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
			return errors.Join(writeOutput(cmd, svgPath, found.WriteSVG), writeComparison(cmd.OutOrStdout(), found, json))
		},
	}
	cmd.Flags().Uint64Var(&config.Seeds, "seeds", compare.DefaultStaleSeeds, "run `K` seeds for each point")
	cmd.Flags().StringVar(&config.Driver, "driver", "reference", "the `NAME` of the honest driver that every planner is")
	cmd.Flags().StringVar(&svgPath, "svg", "", "also write a plot to `FILE`")
	cmd.Flags().BoolVar(&json, "json", false, "print one JSON object instead of text")
	return cmd
}

type comparison interface {
	WriteText(io.Writer) error
	WriteJSON(io.Writer) error
}

func writeComparison(out io.Writer, result comparison, json bool) error {
	if json {
		return result.WriteJSON(out)
	}
	return result.WriteText(out)
}
