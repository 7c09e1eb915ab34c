package sim

import (
	"cmp"
	"errors"
	"time"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/fingerprint"
	"github.com/doorbell/doorbell/sim/internal/schedule/search"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// Frontier is a run that is taken one step at a time, for a search over all the
// orders of events. It cannot go back: Begin starts the next run in the same memory.
// The zero Frontier is ready to use, by one goroutine.
//
// It is for Doorbell's own packages, not for users. Package explore is the search.
type Frontier struct {
	run    checkedRun
	search search.Run
	// prefixes checks the run so far, apart from the run's own checker.
	prefixes check.Checker
}

// Begin starts a run on the model with a scenario's settings. Its steps and its
// specification are not used.
func (f *Frontier) Begin(setting *scenario.Scenario, options Options) error {
	if options.Drive != nil {
		return errors.New("only a run on the model can be searched")
	}
	for _, d := range setting.Drivers {
		if err := options.names().CheckDriver(d.Name); err != nil {
			return err
		}
	}
	options.Spec = cmp.Or(options.Spec, spec.NVMe())
	if err := f.run.begin(setting, &options, engine.Config{Scripted: true}); err != nil {
		return err
	}
	f.search.Begin(&f.run.engine)
	return nil
}

// Do takes a well-formed step. It returns how many crash points the step passed,
// as "at=any" counts them, or what stood in its way.
func (f *Frontier) Do(step *scenario.Step) (points int, obstacle error) { return f.search.Do(step) }

// Next appends the steps that the run could take of its own accord, each a single
// event: a message's delivery, a command's next stage, a poll, or a restart.
func (f *Frontier) Next(steps []scenario.Step) []scenario.Step { return f.search.Next(steps) }

// Origin returns the index of the Observe step behind the request's next message,
// if that is an honest proposal and no move was armed just before that step.
func (f *Frontier) Origin(id scenario.RequestID) (stepIndex int, ok bool) { return f.search.Origin(id) }

// ProposeTogether reports whether the next messages about two different requests are proposals of one driver.
func (f *Frontier) ProposeTogether(a, b scenario.RequestID) bool {
	first, second := f.search.FirstMessage(a), f.search.FirstMessage(b)
	return a != b && first.Verb == scenario.Propose && second.Verb == scenario.Propose && first.From == second.From
}

// Pending reports whether the request is submitted and has not ended, so that a move can be armed on it.
func (f *Frontier) Pending(id scenario.RequestID) bool { return f.search.State(id) == client.Pending }

// Armed reports whether a move on the request has yet to strike.
func (f *Frontier) Armed(id scenario.RequestID) bool { return f.search.MoveArmed(id) }

// Judge checks the run so far, but for linearizability. The trace is good until the run goes on.
func (f *Frontier) Judge() (*trace.Trace, []check.Violation) {
	f.run.engine.CompareMemory()
	t := f.run.engine.Trace()
	return t, f.prefixes.Check(t, check.Options{SkipLinearizability: true}).Violations
}

// Finish ends the run as a scenario's end does, and applies every check.
func (f *Frontier) Finish() *Result {
	f.run.engine.Finish()
	return f.run.conclude(new(Result))
}

// Fingerprint is a hash of a state. It is for Doorbell's own packages, not for users.
type Fingerprint [16]byte

// Future says what a search may still do to a run. A fingerprint leaves out what
// nothing in that future could bring to light. It is for Doorbell's own packages, not for users.
type Future struct {
	// Time is the most that the clock may advance.
	Time time.Duration
	// Requests and Moves say whether more of them may come. Moves that use an
	// overheard token must take the newest, as argument 0 does.
	Requests, Moves bool
}

// Fingerprint returns two hashes: of the whole state, and of the part of it that
// would outlive a crash. It suits runs with no fault, in which no budget runs out.
func (f *Frontier) Fingerprint(future Future) (whole, lasting Fingerprint) {
	return f.search.Fingerprint(fingerprint.Future(future))
}
