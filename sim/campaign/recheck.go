package campaign

import (
	"os"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Recheck runs the checks again on saved traces. Each is a case of the summary.
func Recheck(paths []string) (*Summary, error) {
	started, cases := time.Now(), new(caseTally)
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		saved, err := trace.Load(path, file)
		file.Close()
		if err != nil {
			return nil, err
		}
		cases.addCase(&scenario.Scenario{File: path}, sim.Judge(saved))
	}
	summary := cases.conclude(len(paths), started, "")
	summary.OfTraces = true
	for i := range summary.Failures {
		summary.Failures[i].Scenario = nil
	}
	return summary, nil
}
