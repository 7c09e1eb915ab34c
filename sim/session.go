package sim

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/contents"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/fault"
	"github.com/doorbell/doorbell/sim/internal/schedule/script"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Session is a run with no set end, whose client brings its own data. Each call of [Session.Do]
// is one window of it: some requests that are pending together, and perhaps a crash or a power
// cut among them. Every window is checked as it ends, and then forgotten.
//
// Order and linearizability need stamped blocks, so a session has the check [Contents] in their place.
// A driver that has panicked or gone over a budget is replaced by a fresh instance between two windows.
// A Session is for one goroutine at a time.
type Session struct {
	run        checkedRun
	contents   *contents.Checker
	geometry   scenario.Device
	maxPending int
	// Calls may use so many blocks from the first.
	first, blocks uint64

	// begun says that the engine holds a window that has been checked.
	begun  bool
	lastID scenario.RequestID
	// mediatorFailed says that the device has been told something wrong, or its answer was not passed on truly.
	mediatorFailed bool
	// firstViolations are those of the first window that had any.
	firstViolations []check.Violation
}

// Contents is a session's check that each read returns what the last acknowledged change left. It allows for changes
// that were pending together, that failed or were lost in a crash, and that a power cut undid before they were durable.
const Contents check.Name = "contents"

// Call is one request of a session, or an interruption.
type Call struct {
	// Step is a read, write, flush, write-zeroes or discard within the device. It may also be a crash or a
	// power cut, as in a scenario: that strikes at once, or if it names a point, when the mediator next
	// passes there, in this window or a later one. A new mediator then starts of its own accord.
	// And it may be a fault that names no request, such as "fatal".
	Step scenario.Step
	// Data is as long as the blocks of a read or a write.
	Data []byte
	// Ambushes are the moves and faults that are armed for the request. The session numbers their request, and the step's.
	Ambushes []scenario.Step

	// Outcome and Done are its result. One that was refused has not started, and one that never ended has failed.
	// An interruption's outcome is OK, or NotStarted if it could not happen.
	Outcome trace.Outcome
	Done    trace.Blocks
	// Lost says that it never ended because the mediator crashed. It may or may not have reached the device.
	Lost bool
}

// interrupts reports whether the call is a crash, a power cut or a fault of its own, and so no request.
func (c *Call) interrupts() bool {
	return c.Step.Verb == scenario.Crash || c.Step.Verb == scenario.PowerCut || c.Step.Verb == scenario.Fault
}

const (
	// Request ids go round, since the engine keeps a table of them.
	maxSessionID = 1 << 16
	// maxSessionTime is short of where the clock would overflow. Only stalled requests move it.
	maxSessionTime = 200 * 365 * 24 * time.Hour
)

// OpenSession starts a mediator with a scenario's device, settings and drivers, and its log in memory.
// The scenario's steps are not used.
// Tokens come from the key, which must be secret if the drivers could be hostile to real data.
func OpenSession(setting scenario.Scenario, options Options, key [32]byte) (*Session, error) {
	setting.Mediator.LogSegmentBytes, setting.Mediator.LogUpgrade = 0, false
	setting.Mediator.Log, options.Checks.Unstamped, options.Checks.FlatMemory = "memory", true, true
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
	s.contents = contents.New(&s.geometry, options.Drive != nil)
	return s, nil
}

// Close lets go of the drivers. The controller is left running, as it is after any run.
func (s *Session) Close() { s.run.engine.Close() }

// Hello is what the drivers are told of the device.
func (s *Session) Hello() *driver.Hello { return s.run.engine.Hello() }

// Err says why the session can take no more requests, or is nil. If the mediator has
// stopped, a window that begins with a crash replaces it.
func (s *Session) Err() error { return s.obstacle(false) }

func (s *Session) obstacle(restarts bool) error {
	switch view := s.run.engine.View(); {
	case view.Over() || view.Pending() > 0:
		return errors.New("the mediator left a request unfinished")
	case view.Stopped() && !restarts:
		return view.StopCause()
	case view.Now() > maxSessionTime:
		return errors.New("stalled requests have used up 200 years of virtual time")
	}
	return nil
}

// Do takes the calls in order without waiting for any, runs until all are over, and checks that window.
// The result is good until the next Do, and its coverage is of the whole session.
// An error means that nothing was done.
func (s *Session) Do(calls []Call) (*Result, error) {
	restarts := len(calls) > 0 && calls[0].interrupts() && calls[0].Step.Name == "" // a fault has a name
	if err := errors.Join(s.obstacle(restarts), s.admit(calls)); err != nil {
		return nil, err
	}
	e := &s.run.engine
	if s.begun {
		e.NextWindow()
		s.run.digester = trace.Digester{}
	}
	s.begun = true
	for i := range calls {
		call := &calls[i]
		e.SetData(call.Step.Request, call.Data)
		for j := range call.Ambushes {
			_ = e.Do(&call.Ambushes[j]) // one that cannot be armed changes nothing
		}
		if lie := fault.Named(s.run.options.Lie); lie != nil && !call.interrupts() {
			_ = e.Do(new(lie.Step(call.Step.Request))) // nothing stands in the way of arming one
		}
		if call.Outcome, call.Done, call.Lost = trace.OK, 0, false; e.Do(&call.Step) != nil {
			call.Outcome = trace.NotStarted
		}
	}
	e.EndWindow()
	for i := range calls {
		if !calls[i].interrupts() {
			calls[i].setResult(e.View())
		}
	}
	return s.checkContents(calls, s.run.conclude(new(Result))), nil
}

func (c *Call) setResult(view engine.View) {
	state := view.State(c.Step.Request)
	c.Outcome, c.Done = view.Result(c.Step.Request)
	switch c.Lost = state == client.LostInCrash; {
	case state == client.Unsubmitted || state == client.Refused:
		c.Outcome = trace.NotStarted
	case state != client.Ended:
		c.Outcome = trace.Failed
	}
}

// admit checks the calls, and numbers them.
func (s *Session) admit(calls []Call) error {
	requests := 0
	for i := range calls {
		if !calls[i].interrupts() {
			requests++
		}
	}
	if requests > min(s.maxPending, maxSessionID) {
		return fmt.Errorf("%d calls are more than may be pending", requests)
	}
	for i := range calls {
		admit := s.admitRequest
		if calls[i].interrupts() {
			admit = s.admitInterruption
		}
		if err := admit(&calls[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) admitInterruption(call *Call) error {
	switch call.Step.Request = 0; {
	case len(call.Data) > 0 || len(call.Ambushes) > 0:
		return fmt.Errorf("%q takes no data, moves or faults", call.Step)
	case call.Step.Verb == scenario.PowerCut && s.run.options.Drive != nil:
		return engine.ErrNoPowerSwitch
	}
	return cmp.Or((&scenario.Scenario{Steps: []scenario.Step{call.Step}}).Validate(), new(script.Names).CheckStep(&call.Step))
}

func (s *Session) admitRequest(call *Call) error {
	step := &call.Step
	s.lastID = s.lastID%maxSessionID + 1
	step.Request = s.lastID
	if !step.Verb.Submits() {
		return errors.New("a call's Step must be a read, write, flush, write-zeroes, discard, crash, power cut or fault")
	}
	if step.Verb != scenario.Flush && (step.Blocks == 0 || step.Blocks > s.blocks || step.LBA < s.first || step.LBA-s.first > s.blocks-step.Blocks) {
		return fmt.Errorf("%q is empty, or is not within the %d blocks at LBA %d", step, s.blocks, s.first)
	}
	if want := step.Blocks * uint64(s.geometry.BlockBytes); client.Op(step.Verb).MovesData() && uint64(len(call.Data)) != want {
		return fmt.Errorf("%q needs %d bytes of Data, as a block has %d, and it has %d", step, want, s.geometry.BlockBytes, len(call.Data))
	}
	for i := range call.Ambushes {
		armed := &call.Ambushes[i]
		if armed.Request = step.Request; armed.Verb != scenario.Move && armed.Verb != scenario.Fault {
			return fmt.Errorf("%q is neither a move nor a fault", armed)
		}
		if err := new(script.Names).CheckStep(armed); err != nil {
			return err
		}
	}
	return nil
}
