package main

import (
	"fmt"
	"os"

	"github.com/doorbell/doorbell/sim/workload"
)

// refuseToReplace keeps the file of a flag from being an input, by whatever name.
func refuseToReplace(input, flag, output string) error {
	in, inErr := os.Stat(input)
	out, outErr := os.Stat(output)
	if inErr == nil && outErr == nil && in.Mode().IsRegular() && os.SameFile(in, out) {
		return fmt.Errorf("--%s %s would replace the input", flag, output)
	}
	return nil
}

const workloadUsage = "take the requests from the workload in `FILE`, which import writes"

// loadWorkload returns nil for no path.
func loadWorkload(path string) (*workload.Workload, error) {
	if path == "" {
		return nil, nil
	}
	return workload.Open(path)
}
