package campaign

import (
	"context"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/internal/replay"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Case is how one scenario of a replay went.
type Case struct {
	File    string
	Verdict sim.Verdict
	// Note says why it did not pass, or which violation it showed as it was meant to.
	Note string
	// Drive is what a saved trace says that it was made on.
	Drive trace.Drive
}

// ReplayConfig says how to replay.
type ReplayConfig struct {
	Sim sim.Options
	// OnResult is shown each run. The result is good until it returns.
	OnResult func(*scenario.Scenario, *sim.Result) error
}

// Replay runs the scenarios in order. One that says which check it violates
// passes when it breaks that check, and is inconclusive when it breaks none.
// If the context ends, the scenario under way is abandoned as inconclusive.
func Replay(ctx context.Context, scripts []*scenario.Scenario, config ReplayConfig) (*Summary, error) {
	started, sum, runner := time.Now(), new(caseTotals), new(minimize.Runner)
	for _, script := range scripts {
		result, err := runUntilDone(ctx, runner, script, config.Sim)
		if result == nil && err == nil {
			note := script.Errorf(0, "it had not ended").Error()
			sum.cases, sum.notes = append(sum.cases, Case{File: script.File, Verdict: sim.Inconclusive, Note: note}), append(sum.notes, note)
			break
		}
		if err == nil && config.OnResult != nil {
			err = config.OnResult(script, result)
		}
		if err != nil {
			return nil, err
		}
		sum.addCase(script, result, runner)
		if len(result.Violations) > 0 {
			runner = new(minimize.Runner) // the evidence keeps the old one's memory
		}
	}
	return sum.conclude(len(scripts), started, config.Sim.Driver), nil
}

// maxEvidence bounds the traces that a replay holds on to.
const maxEvidence = 60

// caseTotals sums runs that each have a name.
type caseTotals struct {
	totals
	cases    []Case
	failures []Failure
	notes    []string
}

func (t *caseTotals) addCase(script *scenario.Scenario, result *sim.Result, runner *minimize.Runner) {
	outcome := Case{File: script.File}
	if result.Trace != nil {
		outcome.Drive = result.Trace.Drive
	}
	outcome.Verdict, outcome.Note = replay.Verdict(script, result)
	t.cases = append(t.cases, outcome)
	t.add(0, result, outcome.Verdict)
	switch outcome.Verdict {
	case sim.Inconclusive:
		t.notes = append(t.notes, outcome.Note)
	case sim.Violation:
		for _, violation := range result.Violations {
			failure := newFailure(runner.Finding(result, violation), 0, 1)
			if failure.Path, failure.Drive = script.File, outcome.Drive; len(t.failures) >= maxEvidence {
				failure.Evidence = nil
			}
			t.failures = append(t.failures, failure)
		}
	}
}

func (t *caseTotals) conclude(wanted int, started time.Time, driver string) *Summary {
	summary := t.summary()
	summary.Cases, summary.Failures, summary.Inconclusive = t.cases, t.failures, t.notes
	summary.Interrupted, summary.Elapsed = t.runs < uint64(wanted), time.Since(started)
	summary.setVerdict(&sim.Options{Driver: driver}, nil)
	return summary
}

// runUntilDone returns neither result nor error if the context ends first. The
// runner may then still be in use.
func runUntilDone(ctx context.Context, runner *minimize.Runner, script *scenario.Scenario, options sim.Options) (*sim.Result, error) {
	if ctx.Err() != nil {
		return nil, nil
	}
	var result *sim.Result
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = runner.Run(script, options)
		ended <- err
	}()
	select {
	case err := <-ended:
		return result, err
	case <-ctx.Done():
		return nil, nil
	}
}
