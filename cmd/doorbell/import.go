package main

import "github.com/doorbell/doorbell/sim/workload"

const workloadUsage = "take the requests from the workload in `FILE`, which import writes"

// loadWorkload returns nil for no path.
func loadWorkload(path string) (*workload.Workload, error) {
	if path == "" {
		return nil, nil
	}
	return workload.Open(path)
}
