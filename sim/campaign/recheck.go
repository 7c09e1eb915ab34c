package campaign

import (
	"os"
	"slices"
	"time"

	"github.com/doorbell/doorbell/internal/tracedir"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Recheck runs the checks again on saved traces. Each is a case of the summary. As in [Replay], one that
// says which check it violates passes when it breaks that check, and is inconclusive when it breaks none.
//
// A path may be a folder, which stands for the traces below it, less those that an earlier run left in an
// output folder. It does not pass if it lacks a trace that its run saved, or if that run did not pass.
func Recheck(paths []string) (*Summary, error) {
	started, sum, earlier := time.Now(), new(caseTotals), 0
	for _, path := range paths {
		listing, err := listTraces(path)
		failuresBefore := len(sum.failures)
		for i := 0; i < len(listing.Traces) && err == nil; i++ {
			err = sum.addTrace(listing.Traces[i])
		}
		if err != nil {
			return nil, err
		}
		if earlier += listing.Earlier; len(sum.failures) == failuresBefore {
			sum.notes = append(sum.notes, listing.Doubts...)
		}
	}
	summary := sum.conclude(len(sum.cases), started, "")
	summary.OfTraces, summary.EarlierTraces = true, earlier
	return summary, nil
}

func listTraces(path string) (tracedir.Listing, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return tracedir.List(path)
	}
	return tracedir.Listing{Traces: []string{path}}, nil
}

// failedCommand is the check that [sim.Judge] adds, for a legal command that the drive failed.
const failedCommand check.Name = "commands"

func (t *caseTotals) addTrace(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	saved, err := trace.Load(path, file)
	if err != nil {
		return err
	}
	script, result := &scenario.Scenario{File: path, Violates: saved.Violates}, sim.Judge(saved)
	// No scenario means the drive to fail a command, so what it does mean is no excuse for that.
	if result.Broke(failedCommand) != nil && saved.Violates != "" {
		result.Violations = slices.DeleteFunc(result.Violations, func(v check.Violation) bool { return v.Check != failedCommand })
		script.Violates = ""
	}
	t.addCase(script, result, new(minimize.Runner))
	return nil
}
