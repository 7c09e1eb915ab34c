package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/spec"
)

func newSpecCommand() *cobra.Command {
	return newGroup("spec", "Print, judge or compare specifications",
		&cobra.Command{
			Use:   "print",
			Short: "Print the embedded NVMe block specification",
			Args:  withUsage(cobra.NoArgs),
			RunE: func(cmd *cobra.Command, _ []string) error {
				_, err := io.WriteString(cmd.OutOrStdout(), spec.NVMe().Source())
				return err
			},
		},
		newSpecCheckCommand(), newSpecDiffCommand())
}

func newSpecCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Judge a specification, or the embedded one, by the six conditions of the mediability envelope",
		Args:  withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			path, source := "nvme.spec", []byte(spec.NVMe().Source())
			if len(args) == 1 {
				path = args[0]
				if source, err = readSpec(path); err != nil {
					return err
				}
			}
			envelope, err := spec.Check(path, source)
			if err != nil {
				return err
			}
			verdict := sim.Violation
			if envelope.Holds() {
				verdict = sim.Pass
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					Version int         `json:"version"`
					Verdict sim.Verdict `json:"verdict"`
					*spec.Envelope
				}{1, verdict, envelope})
			} else {
				err = printEnvelope(cmd.OutOrStdout(), path, envelope)
			}
			return exitWith(verdictStatuses[verdict], err)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object instead of text")
	return cmd
}

func printEnvelope(w io.Writer, path string, envelope *spec.Envelope) error {
	out := bufio.NewWriter(w)
	holding := 0
	for _, condition := range envelope.Conditions {
		word := "FAIL"
		if condition.Holds {
			word = "pass"
			holding++
		}
		fmt.Fprintf(out, "%s  %s\n", word, condition.Title)
		for _, finding := range condition.Findings {
			fmt.Fprintf(out, "      %s:%d:%d: %s\n        %s\n", path, finding.Line, finding.Column, finding.Clause, finding.Message)
		}
		if condition.Deployment != "" {
			fmt.Fprintf(out, "      left to the deployment: %s\n", condition.Deployment)
		}
	}
	for _, note := range envelope.Notes {
		fmt.Fprintf(out, "note: %s\n", note)
	}
	fmt.Fprintf(out, "%s meets %d of the %d conditions\n", path, holding, len(envelope.Conditions))
	return out.Flush()
}

// loadSpec compiles a specification file. With no path it returns nil, the default.
func loadSpec(path string) (*spec.Spec, error) {
	if path == "" {
		return nil, nil
	}
	source, err := readSpec(path)
	if err != nil {
		return nil, err
	}
	return spec.Compile(path, source)
}

// readSpec reads no more than it takes to see that a file is too large.
func readSpec(path string) ([]byte, error) {
	return readStart(path, spec.MaxSourceBytes+1)
}
