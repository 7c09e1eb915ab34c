package campaign

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/sim/workload"
)

// Summary is what a campaign or a replay found.
type Summary struct {
	Verdict sim.Verdict
	// Runs counts those that ended; FailedRuns and InconclusiveRuns are among them.
	Runs, FailedRuns, InconclusiveRuns uint64
	// Digest is of all the traces, whatever order they were run in.
	Digest   string
	Coverage sim.Coverage
	// UnmadeMoves names those of the options' own Moves that no run made. Coverage has no entry for them.
	UnmadeMoves []string
	// Workload is how much of the options' workload was played, or nil if they had none.
	Workload *workload.Coverage
	Failures []Failure
	// Inconclusive says why, for the first few runs that were.
	Inconclusive []string

	FirstSeed uint64
	Shard     Shard
	// Part is for [Merge]. It is nil unless the campaign was a shard.
	Part *Part
	// Cases has an entry for each scenario of a replay.
	Cases []Case
	// OfTraces says that the cases are saved traces, and not scenarios.
	OfTraces bool
	// EarlierTraces counts those in the folders that were left out, because they are of an earlier run.
	EarlierTraces int

	Interrupted bool
	Elapsed     time.Duration
}

// Failure is a broken check. In a campaign it stands for all the seeds that broke
// the check with the same party to blame, by the lowest of them.
type Failure struct {
	Check   check.Name
	Blame   check.Blame
	Message string
	// Events are the few lines of the trace that matter.
	Events []string
	// Stderr is the end of what the driver printed, if it is one of the options' and has a
	// Stderr method, as a confined driver does. It may hold any bytes.
	Stderr string
	Seed   uint64
	Runs   uint64
	// Scenario replays to this message, and is nil if the failure could not be reproduced. Path is its file, if it has one.
	Scenario *scenario.Scenario
	Path     string
	// Drive is what a saved trace says that it was made on.
	Drive trace.Drive
	// Evidence is nil for a hang, and in a replay for all but the first 60 failures.
	Evidence *Evidence
	// Page is the file of its HTML page, for whoever writes one to set.
	Page string
	// Nondeterministic says that the same run came out otherwise when it was repeated.
	Nondeterministic bool
}

// Evidence is a failure's trace, and the violation in it.
type Evidence struct {
	Trace     trace.Trace
	Violation check.Violation
}

func newFailure(f minimize.Finding, seed, runs uint64) Failure {
	failure := Failure{
		Check: f.Check, Blame: f.Blame, Message: f.Message, Events: f.Events, Stderr: f.Stderr,
		Seed: seed, Runs: runs, Scenario: f.Script, Nondeterministic: f.Nondeterministic,
	}
	if f.Trace != nil {
		failure.Evidence = &Evidence{*f.Trace, f.Violation}
	}
	return failure
}

// Explain shrinks a run of a scenario that broke the named check. The failure's scenario
// holds what any of the options' own drivers said, so it replays without them.
func Explain(script *scenario.Scenario, result *sim.Result, options sim.Options, broken check.Name) (Failure, error) {
	violation := result.Broke(broken)
	if violation == nil {
		return Failure{}, script.Errorf(0, "the run did not break %s", broken)
	}
	m := minimize.Minimizer{Finding: new(minimize.Runner).Finding(result, *violation), Options: options}
	m.Script = script
	err := m.Minimize()
	if m.Script = m.Scenario(""); err != nil {
		m.Script, m.Trace = nil, nil
	}
	return newFailure(m.Finding, 0, 1), err
}

// saveScenarios gives each failure that has a scenario its file and Path.
func (s *Summary) saveScenarios(dir string) (err error) {
	for i := 0; i < len(s.Failures) && err == nil; i++ {
		f := &s.Failures[i]
		f.Path, err = minimize.Save(dir, fmt.Sprint(f.Check, "-", f.Seed), f.Scenario)
	}
	return err
}

// setVerdict takes the options of the runs, to tell whether they tried what they were meant to. A user's
// own moves come by name, since the program that merges shards may not have defined one that was never made.
func (s *Summary) setVerdict(options *sim.Options, ownMoves []string) {
	unexercised := s.Coverage.Unexercised(options)
	for _, name := range ownMoves {
		if !slices.ContainsFunc(s.Coverage.Moves(), func(m sim.MoveCount) bool { return m.Move.String() == name }) {
			s.UnmadeMoves, unexercised = append(s.UnmadeMoves, name), cmp.Or(unexercised, "the move "+name+" was never made")
		}
	}
	switch {
	case len(s.Failures) > 0:
	case s.Interrupted:
		s.Inconclusive = append(s.Inconclusive, "it was interrupted")
	// A scenario says for itself what it is to try, and that may be a request that never starts.
	case len(s.Inconclusive) == 0 && unexercised != "" && (len(s.Cases) == 0 || options.Driver != ""):
		s.Inconclusive = append(s.Inconclusive, unexercised)
	}
	s.Verdict = sim.VerdictOf(len(s.Failures), len(s.Inconclusive))
}
