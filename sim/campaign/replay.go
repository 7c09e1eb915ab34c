package campaign

import (
	"context"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Case is how one scenario of a replay went.
type Case struct {
	File    string
	Verdict sim.Verdict
	// Note says why it did not pass, or which violation it showed as it was meant to.
	Note string
}

// ReplayConfig says how to replay.
type ReplayConfig struct {
	Sim sim.Options
	// OnResult is shown each run. The result is good until it returns.
	OnResult func(*scenario.Scenario, *sim.Result) error
}

// Replay runs the scenarios in order. One that says which check it violates
// passes when it breaks that check, and is inconclusive when it breaks none.
func Replay(ctx context.Context, scripts []*scenario.Scenario, config ReplayConfig) (*Summary, error) {
	var (
		simulator sim.Simulator
		sum       tally
		cases     []Case
		failures  []Failure
		doubts    []string
	)
	started := time.Now()
	for i := 0; i < len(scripts) && ctx.Err() == nil; i++ {
		script := scripts[i]
		result, err := simulator.Run(script, config.Sim)
		if err == nil && config.OnResult != nil {
			err = config.OnResult(script, result)
		}
		if err != nil {
			return nil, err
		}
		outcome := judgeCase(script, result)
		cases = append(cases, outcome)
		sum.add(0, result, outcome.Verdict)
		switch outcome.Verdict {
		case sim.Inconclusive:
			doubts = append(doubts, outcome.Note)
		case sim.Violation:
			for _, violation := range result.Violations {
				failure := newFailure(result, &violation)
				failure.Scenario, failure.Path = script, script.File
				failures = append(failures, failure)
			}
		}
	}
	summary := sum.summary()
	summary.Cases, summary.Failures, summary.Inconclusive = cases, failures, doubts
	summary.Interrupted, summary.Elapsed = len(cases) < len(scripts), time.Since(started)
	summary.judge()
	return summary, nil
}

func judgeCase(script *scenario.Scenario, result *sim.Result) Case {
	meant := result.Broke(check.Name(script.Violates))
	switch {
	case meant == nil && len(result.Violations) > 0:
		first := result.Violations[0]
		return Case{script.File, sim.Violation, fmt.Sprintf("%s: %s", first.Check, first.Message)}
	case len(result.Inconclusive) > 0:
		return Case{script.File, sim.Inconclusive, result.Inconclusive[0]}
	case meant != nil:
		return Case{script.File, sim.Pass, fmt.Sprintf("violates %s, as it is meant to, and the %s is blamed", meant.Check, meant.Blame)}
	case script.Violates != "":
		return Case{script.File, sim.Inconclusive, script.Errorf(script.ViolatesLine, "it is meant to violate %s, and does not", script.Violates).Error()}
	}
	return Case{File: script.File, Verdict: sim.Pass}
}
