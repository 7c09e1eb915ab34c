package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/spec"
	"github.com/doorbell/doorbell/spec/diff"
)

func newSpecDiffCommand() *cobra.Command {
	var asJSON bool
	var failOn string
	cmd := &cobra.Command{
		Use:   "diff [OLD] NEW",
		Short: "Say which clauses NEW tightens or loosens, against OLD or the embedded specification",
		Args:  withUsage(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if failOn != "" && failOn != "loosening" && failOn != "change" {
				return fmt.Errorf("--fail-on is %q; it takes loosening or change", failOn)
			}
			specs := []*spec.Spec{spec.NVMe()}
			for _, path := range args {
				source, err := readSpec(path)
				if err != nil {
					return err
				}
				compiled, err := spec.Compile(path, source)
				if err != nil {
					return err
				}
				specs = append(specs, compiled)
			}
			report := diff.Compare(specs[len(specs)-2], specs[len(specs)-1])
			verdict := sim.Pass
			switch {
			case failOn != "" && report.Has(diff.Loosens), failOn == "change" && report.Has(diff.Tightens):
				verdict = sim.Violation
			case report.Has(diff.Unknown):
				verdict = sim.Inconclusive
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					Version int         `json:"version"`
					Verdict sim.Verdict `json:"verdict"`
					*diff.Report
				}{1, verdict, report})
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), report.String())
			}
			return exitWith(verdictStatuses[verdict], err)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object instead of text")
	cmd.Flags().StringVar(&failOn, "fail-on", "", "exit with 1 on any `KIND` of difference: loosening or change")
	return cmd
}
