package main

import (
	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/campaign"
)

type mergeFlags struct {
	config campaign.MergeConfig
	output summaryFlags
}

func newMergeCommand() *cobra.Command {
	var f mergeFlags
	cmd := &cobra.Command{
		Use:   "merge FILE...",
		Short: "Join the JSON results of a campaign's shards into one report",
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE:  f.run,
	}
	cmd.Flags().StringVar(&f.config.OutDir, "out", "doorbell-out", "write the scenario and the page of each violation into `DIR`")
	f.output.register(cmd)
	return cmd
}

func (f *mergeFlags) run(cmd *cobra.Command, paths []string) error {
	var parts []*campaign.Part
	for _, path := range paths {
		more, err := campaign.ReadParts(path)
		if err != nil {
			return err
		}
		parts = append(parts, more...)
	}
	summary, err := campaign.Merge(parts, f.config)
	return f.output.finishCampaign(cmd, summary, err)
}
