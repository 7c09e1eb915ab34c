package sim

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/schedule/script"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Session is a run with no set end, whose client brings its own data. One mediator
// lives through all of it, and a [check.Stream] judges it. A driver that has panicked
// or gone over a budget is replaced by a fresh instance between two windows.
// It is for one goroutine at a time.
type Session struct {
	run        checkedRun
	geometry   scenario.Device
	maxPending int
	// The blocks that calls may use.
	first, blocks uint64
	// judged says that the recorder holds a window that has been checked.
	judged bool
	lastID scenario.RequestID
}

// Call is one request of a session.
type Call struct {
	// Step is a read, write, flush, write-zeroes or discard within the device.
	Step scenario.Step
	// Data is as long as the blocks of a read or a write.
	Data []byte
	// Ambushes are the moves and faults that await it. The session numbers their request, and the step's.
	Ambushes []scenario.Step

	// Outcome and Done are its result. One that was refused has not started, and one that never ended has failed.
	Outcome trace.Outcome
	Done    trace.Blocks
}

const (
	// Request ids go round, since the engine keeps a table of them.
	maxSessionID = 1 << 16
	// maxSessionTime is short of where the clock would overflow. Only stalled requests move it.
	maxSessionTime = 200 * 365 * 24 * time.Hour
)

// OpenSession starts a mediator with a scenario's device, settings and drivers, and its log in memory.
// Tokens come from the key, which must be secret if the drivers could be hostile to real data.
func OpenSession(setting scenario.Scenario, options Options, key [32]byte) (*Session, error) {
	setting.Mediator.Log, options.Checks.Unstamped = "memory", true
	if err := options.resolve(&setting); err != nil {
		return nil, err
	}
	s := &Session{geometry: setting.Device.Filled(), maxPending: setting.Mediator.Filled().MaxPending}
	if err := s.run.begin(&setting, &options, engine.Config{Windows: true, TokenKey: &key}); err != nil {
		return nil, err
	}
	if s.run.engine.View().Over() {
		s.Close()
		t := s.run.engine.Trace()
		return nil, fmt.Errorf("no mediator came up: %s", t.Lines([]int{len(t.Entries) - 1})[0])
	}
	if s.blocks = s.geometry.Blocks; options.Drive != nil {
		s.first, s.blocks = uint64(options.Drive.Terms().First), uint64(options.Drive.Terms().Blocks)
	}
	return s, nil
}

// Close lets go of the drivers. The controller is left running, as it is after any run.
func (s *Session) Close() { s.run.engine.Close() }

// Hello is what the drivers are told of the device.
func (s *Session) Hello() *driver.Hello { return s.run.engine.Hello() }

// Err says why the session can do no more, or is nil.
func (s *Session) Err() error {
	switch view := s.run.engine.View(); {
	case view.Over() || view.Pending() > 0:
		return errors.New("the mediator left a request unfinished")
	case view.Stopped():
		return view.StopCause()
	case view.Now() > maxSessionTime:
		return errors.New("stalled requests have used up 200 years of virtual time")
	}
	return nil
}

// Do submits the calls together, runs until all have ended, and judges that window, by [Options].MoreChecks too.
// The result is good until the next Do, and its coverage is of the whole session.
// An error means that nothing was submitted.
func (s *Session) Do(calls []Call) (*Result, error) {
	if err := errors.Join(s.Err(), s.admit(calls)); err != nil {
		return nil, err
	}
	e := &s.run.engine
	if s.judged {
		e.NextWindow()
		s.run.digester = trace.Digester{}
	}
	for i := range calls {
		call := &calls[i]
		e.SetData(call.Step.Request, call.Data)
		for j := range call.Ambushes {
			_ = e.Do(&call.Ambushes[j]) // one that cannot be armed changes nothing
		}
		if call.Outcome = trace.Failed; e.Do(&call.Step) != nil {
			call.Outcome = trace.NotStarted
		}
	}
	e.EndWindow()
	for i := range calls {
		call := &calls[i]
		outcome, done := e.View().Result(call.Step.Request)
		if call.Outcome, call.Done = cmp.Or(outcome, call.Outcome), done; e.View().State(call.Step.Request) == client.Refused {
			call.Outcome = trace.NotStarted
		}
	}
	s.judged = true
	return s.run.conclude(new(Result)), nil
}

// admit checks the calls, and numbers them.
func (s *Session) admit(calls []Call) error {
	if len(calls) > min(s.maxPending, maxSessionID) {
		return fmt.Errorf("%d calls are more than may be pending", len(calls))
	}
	for i := range calls {
		call := &calls[i]
		s.lastID = s.lastID%maxSessionID + 1
		step := &call.Step
		step.Request = s.lastID
		movesData := step.Verb == scenario.Read || step.Verb == scenario.Write
		if !step.Verb.Submits() || movesData && (len(call.Data) == 0 || uint64(len(call.Data)) != step.Blocks*uint64(s.geometry.BlockBytes)) {
			return fmt.Errorf("%q with %d bytes is no request", step, len(call.Data))
		}
		if first := s.first; step.Verb != scenario.Flush &&
			(step.Blocks == 0 || step.Blocks > s.blocks || step.LBA < first || step.LBA-first > s.blocks-step.Blocks) {
			return fmt.Errorf("%q is not within the %d blocks at LBA %d", step, s.blocks, first)
		}
		for j := range call.Ambushes {
			ambush := &call.Ambushes[j]
			if ambush.Request = step.Request; ambush.Verb != scenario.Move && ambush.Verb != scenario.Fault {
				return fmt.Errorf("%q is neither a move nor a fault", ambush)
			}
			if err := new(script.Names).CheckStep(ambush); err != nil {
				return err
			}
		}
	}
	return nil
}
