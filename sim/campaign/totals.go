package campaign

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/minimize"
	"github.com/doorbell/doorbell/sim/workload"
)

// totals sums runs in such a way that their order does not matter. Its exported fields are stored as they are.
type totals struct {
	Failed       uint64             `json:"failed_runs"`
	Inconclusive uint64             `json:"inconclusive_runs"`
	Digest       [4]hexWord         `json:"digest"`
	Coverage     sim.Coverage       `json:"coverage"`
	Workload     *workload.Coverage `json:"workload,omitzero"`
	// Reasons are those of the lowest seeds that were inconclusive.
	Reasons []seedReason `json:"doubts,omitzero"`

	runs uint64
	// findings has one for each check and party to blame, in the order of the checks.
	findings []seedFinding
}

type seedReason struct {
	Seed   uint64    `json:"seed"`
	Reason exactText `json:"reason"`
}

const maxReasons = 10

// seedFinding stands for all the runs that broke a check with the same party to blame, by the lowest of their seeds.
type seedFinding struct {
	minimize.Finding
	seed, runs uint64
}

// add counts a run. The key tells it from others with the same trace.
func (t *totals) add(key uint64, result *sim.Result, verdict sim.Verdict) {
	t.runs++
	switch verdict {
	case sim.Violation:
		t.Failed++
	case sim.Inconclusive:
		t.Inconclusive++
	}
	t.Coverage.Add(result.Coverage)
	var pair [16]byte
	binary.BigEndian.PutUint64(pair[:], key)
	binary.BigEndian.PutUint64(pair[8:], result.Digest)
	sum := sha256.Sum256(pair[:])
	for i := range t.Digest {
		t.Digest[i] += hexWord(binary.BigEndian.Uint64(sum[8*i:]))
	}
}

// addSeed takes the result of the runner's last run.
func (t *totals) addSeed(seed uint64, result *sim.Result, runner *minimize.Runner) {
	t.add(seed, result, result.Verdict)
	for _, violation := range result.Violations {
		if found, isLowest := t.countFinding(violation, seed, 1); isLowest {
			found.Finding = runner.Finding(result, violation)
			found.Trace = nil
		}
	}
	if result.Verdict == sim.Inconclusive {
		t.addReasons(seedReason{seed, exactText(result.Inconclusive[0])})
	}
}

// countFinding counts runs towards the finding of the violation's kind. If their seed is its lowest so far, the caller fills it in.
func (t *totals) countFinding(v check.Violation, seed, runs uint64) (found *seedFinding, isLowest bool) {
	names := check.Names()
	i, isKnown := slices.BinarySearchFunc(t.findings, v, func(f seedFinding, v check.Violation) int {
		return cmp.Or(lead(f.Blame)-lead(v.Blame), slices.Index(names, f.Check)-slices.Index(names, v.Check), cmp.Compare(f.Check, v.Check), cmp.Compare(f.Blame, v.Blame))
	})
	if !isKnown {
		t.findings = slices.Insert(t.findings, i, seedFinding{seed: seed})
	}
	found = &t.findings[i]
	found.seed, found.runs = min(found.seed, seed), found.runs+runs
	return found, found.seed == seed
}

// lead puts the mediator's violations first, since those of other parties may follow from them.
func lead(who check.Blame) int {
	if who == check.BlameMediator {
		return 0
	}
	return 1
}

func (t *totals) addReasons(more ...seedReason) {
	t.Reasons = slices.Concat(t.Reasons, more) // a new slice, since a state may share the old one
	slices.SortFunc(t.Reasons, func(a, b seedReason) int { return cmp.Compare(a.Seed, b.Seed) })
	t.Reasons = t.Reasons[:min(len(t.Reasons), maxReasons)]
}

// addState adds the runs of a checkpoint or a shard, as if they had been added one by one.
func (t *totals) addState(s *state) error {
	t.runs, t.Failed, t.Inconclusive = t.runs+s.Progress.runs(), t.Failed+s.Failed, t.Inconclusive+s.Inconclusive
	t.Coverage.Add(&s.Coverage)
	for i, word := range s.Digest {
		t.Digest[i] += word
	}
	if t.Workload == nil {
		t.Workload = cloned(s.Workload)
	} else if s.Workload != nil {
		t.Workload.Covered, t.Workload.Folded = t.Workload.Covered+s.Workload.Covered, t.Workload.Folded+s.Workload.Folded
	}
	t.addReasons(s.Reasons...)
	for _, stored := range s.Failures {
		restored, err := stored.restore()
		if err != nil {
			return fmt.Errorf("the failure of seed %d: %w", stored.Seed, err)
		}
		if found, isLowest := t.countFinding(restored.Violation, stored.Seed, stored.Runs); isLowest {
			found.Finding = restored
		}
	}
	return nil
}

func cloned[T any](original *T) *T {
	if original == nil {
		return nil
	}
	return new(*original)
}

func (t *totals) summary() *Summary {
	s := &Summary{Runs: t.runs, FailedRuns: t.Failed, InconclusiveRuns: t.Inconclusive, Coverage: t.Coverage, Workload: t.Workload}
	for _, word := range t.Digest {
		s.Digest += fmt.Sprintf("%016x", uint64(word))
	}
	for _, r := range t.Reasons {
		s.Inconclusive = append(s.Inconclusive, fmt.Sprintf("seed %d: %s", r.Seed, r.Reason))
	}
	for _, found := range t.findings {
		s.Failures = append(s.Failures, newFailure(found.Finding, found.seed, found.runs))
	}
	return s
}
