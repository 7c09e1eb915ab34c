package campaign

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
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
	// Scenario replays to this message. Path is its file, if it has one.
	Scenario *scenario.Scenario
	Path     string
	// Evidence is nil for a hang, and in a replay for all but the first 60 failures.
	Evidence *Evidence
	// Page is the file of its HTML page, for whoever writes one to set.
	Page string
	// Nondeterministic says that the same run came out otherwise when it was repeated.
	Nondeterministic bool

	// recording and digest are of the run that was first seen to fail.
	recording *scenario.Scenario
	digest    uint64
}

// Evidence is a failure's trace, and the violation in it.
type Evidence struct {
	Trace     trace.Trace
	Violation check.Violation
}

// maxEvidence bounds the traces that a replay holds on to.
const maxEvidence = 60

func newFailure(result *sim.Result, violation *check.Violation) Failure {
	return Failure{
		Check: violation.Check, Blame: violation.Blame, Message: violation.Message,
		Events: result.Trace.Lines(violation.Entries), Runs: 1,
	}
}

// judge takes the options of the runs, for what they were meant to try.
func (s *Summary) judge(options *sim.Options) {
	unexercised := s.Coverage.Unexercised(options)
	switch {
	case len(s.Failures) > 0:
		s.Verdict = sim.Violation
	case s.Interrupted:
		s.Verdict, s.Inconclusive = sim.Inconclusive, append(s.Inconclusive, "it was interrupted")
	case len(s.Inconclusive) > 0:
		s.Verdict = sim.Inconclusive
	// A scenario says for itself what it is to try, and that may be a request that never starts.
	case unexercised != "" && (len(s.Cases) == 0 || options.Driver != ""):
		s.Verdict, s.Inconclusive = sim.Inconclusive, append(s.Inconclusive, unexercised)
	default:
		s.Verdict = sim.Pass
	}
}

// tally sums runs in such a way that their order does not matter.
type tally struct {
	runs, failed, inconclusive uint64
	digest                     [4]uint64
	coverage                   sim.Coverage
	workload                   *workload.Coverage
	findings                   findings
	doubts                     []doubt
}

// doubt is why a seed was inconclusive.
type doubt struct {
	seed   uint64
	reason string
}

const maxDoubts = 10

// add counts a run. The key tells it from others with the same trace.
func (t *tally) add(key uint64, result *sim.Result, verdict sim.Verdict) {
	t.runs++
	switch verdict {
	case sim.Violation:
		t.failed++
	case sim.Inconclusive:
		t.inconclusive++
	}
	t.coverage.Add(result.Coverage)
	var pair [16]byte
	binary.BigEndian.PutUint64(pair[:], key)
	binary.BigEndian.PutUint64(pair[8:], result.Digest)
	sum := sha256.Sum256(pair[:])
	for i := range t.digest {
		t.digest[i] += binary.BigEndian.Uint64(sum[8*i:])
	}
}

func (t *tally) addSeed(seed uint64, result *sim.Result) {
	t.add(seed, result, result.Verdict)
	for _, violation := range result.Violations {
		t.findings.add(seed, result, violation)
	}
	if result.Verdict == sim.Inconclusive {
		t.addDoubt(doubt{seed, result.Inconclusive[0]})
	}
}

func (t *tally) addDoubt(d doubt) {
	t.doubts = append(t.doubts, d)
	slices.SortFunc(t.doubts, func(a, b doubt) int { return cmp.Compare(a.seed, b.seed) })
	t.doubts = t.doubts[:min(len(t.doubts), maxDoubts)]
}

func (t *tally) summary() *Summary {
	s := &Summary{Runs: t.runs, FailedRuns: t.failed, InconclusiveRuns: t.inconclusive, Coverage: t.coverage, Workload: cloned(t.workload)}
	for _, word := range t.digest {
		s.Digest += fmt.Sprintf("%016x", word)
	}
	for _, d := range t.doubts {
		s.Inconclusive = append(s.Inconclusive, fmt.Sprintf("seed %d: %s", d.seed, d.reason))
	}
	return s
}
