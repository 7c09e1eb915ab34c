package main

import (
	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/report"
)

func newCheckCommand() *cobra.Command {
	var output summaryFlags
	cmd := &cobra.Command{
		Use:   "check TRACE ...",
		Short: "Run the checks again on traces that were saved from hardware",
		Args:  withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, paths []string) error {
			summary, err := campaign.Recheck(paths)
			if err != nil {
				return err
			}
			return output.finish(cmd, summary, report.HTMLOptions{}, nil)
		},
	}
	output.register(cmd)
	return cmd
}
