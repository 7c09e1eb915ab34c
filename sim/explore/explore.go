// Package explore runs the real mediator through every order of events and every
// kind of hostile move within small bounds, and applies all the checks.
//
// The trusted code cannot be copied, so a state is reached by running its steps
// again, and known by a fingerprint. docs/explore.md says what is merged, why that
// loses nothing, and what lies outside the bounds.
package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// MaxJobs bounds [Config].Jobs.
const MaxJobs = 1024

// Config describes a search.
type Config struct {
	Bounds Bounds
	// Spec is enforced instead of the NVMe specification.
	Spec *spec.Spec
	// Jobs is how many runs go at once. Zero is one for each core.
	Jobs int
	// OutDir, if set, gets the scenario of each violation.
	OutDir string
	// OnProgress, if set, is called now and then with the transitions judged so far.
	OnProgress func(transitions uint64)
}

// Report is what a search came to. But for Elapsed it is the same for any number
// of jobs, unless the context stopped the search.
type Report struct {
	// Verdict is a pass only if the search finished.
	Verdict sim.Verdict
	// Finished says that nothing within the bounds is left. A search stops at its first failing run.
	Finished bool

	Bounds Bounds
	// Workloads are the lists of requests that were searched.
	Workloads [][]scenario.Step
	// Moves are all that the search knows, whether or not the bounds gave them a chance.
	Moves []MoveCount

	// States counts the distinct states. Transitions counts the events that were
	// judged, each in a run of its own, and Interruptions those that a crash or power cut struck.
	States, Transitions, Interruptions uint64
	// Requests counts the submissions in all those runs.
	Requests uint64
	// Rejections counts the transitions in which a message was refused, for each reason.
	Rejections []sim.Count
	// Digest covers one trace through each state.
	Digest uint64

	// Violations are the checks that the first failing run broke.
	Violations   []Violation
	Inconclusive []string
	Elapsed      time.Duration
}

// MoveCount is a move, and the transitions that made it.
type MoveCount struct {
	Move
	Times uint64
}

// Run searches until it has finished, has found a violation, or the context ends.
// It may return a report along with an error, if a scenario could not be written.
func Run(ctx context.Context, config Config) (*Report, error) {
	began := time.Now()
	s, err := newSearch(config)
	if err != nil {
		return nil, err
	}
	if err := s.run(ctx, cmp.Or(config.Jobs, runtime.GOMAXPROCS(0)), config.OnProgress); err != nil {
		return nil, err
	}
	report := s.report
	switch {
	case s.failing != 0:
		report.Verdict = sim.Violation
		report.Violations, err = s.explain(config.OutDir)
	case len(report.Inconclusive) > 0:
		report.Verdict = sim.Inconclusive
	default:
		report.Verdict = sim.Pass
	}
	report.Elapsed = time.Since(began)
	return &report, err
}

func newSearch(config Config) (*search, error) {
	if err := config.Bounds.validate(); err != nil {
		return nil, err
	}
	if config.Jobs < 0 || config.Jobs > MaxJobs {
		return nil, fmt.Errorf("jobs is %d: want 1 to %d", config.Jobs, MaxJobs)
	}
	bounds, enforced := config.Bounds, cmp.Or(config.Spec, spec.NVMe())
	s := &search{Bounds: bounds, setting: bounds.setting(enforced), options: sim.Options{Spec: enforced}, workloads: bounds.workloads(enforced)}
	if len(s.workloads) == 0 {
		return nil, errors.New("the specification defines no request to explore")
	}
	s.witness = func(answer, *trace.Trace) {}
	s.report = Report{Bounds: bounds, Workloads: s.workloads}
	for _, m := range representatives {
		s.report.Moves = append(s.report.Moves, MoveCount{Move: m.Move})
	}
	for reason := trace.Forged; reason <= trace.Stopped; reason++ {
		s.report.Rejections = append(s.report.Rejections, sim.Count{Name: reason.String()})
	}
	return s, nil
}

func (r *Report) count(p *path, a *arrival) {
	r.Transitions++
	r.Requests += uint64(p.used.requests)
	if p.interruption != 0 {
		r.Interruptions++
	} else if p.move != 0 {
		r.Moves[p.move-1].Times++
	}
	if reason := a.answer.reason; reason >= trace.Forged && reason <= trace.Stopped {
		r.Rejections[reason-trace.Forged].Times++
	}
}

func (r *Report) countState(a *arrival) {
	const oddMultiplier = 0x9e3779b97f4a7c15
	r.States++
	r.Digest = r.Digest*oddMultiplier + a.ending.digest
}

// maxDoubts bounds the reasons that a report gives for being inconclusive.
const maxDoubts = 8

func (s *search) doubt(reason string) {
	if doubts := &s.report.Inconclusive; len(*doubts) < maxDoubts && !slices.Contains(*doubts, reason) {
		*doubts = append(*doubts, reason)
	}
}
