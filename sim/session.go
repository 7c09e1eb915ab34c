package sim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Session is a run with no set end, whose client brings its own data. One mediator
// lives through all of it, and a [check.Stream] judges it. A driver that has panicked
// or gone over a budget is replaced by a fresh instance between two windows.
// It is for one goroutine at a time.
type Session struct {
	world  world
	stream check.Stream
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
	// Request ids go round, since the world keeps a table of them.
	maxSessionID = 1 << 16
	// maxSessionTime is short of where the clock would overflow. Only stalled requests move it.
	maxSessionTime = 200 * 365 * 24 * time.Hour
)

// OpenSession starts a mediator with a scenario's device, settings and drivers, and its log in memory.
// Tokens come from the key, which must be secret if the drivers could be hostile to real data.
func OpenSession(setting scenario.Scenario, options Options, key [32]byte) (*Session, error) {
	setting.Mediator.Log = "memory"
	if err := errors.Join(options.Validate(), setting.Validate()); err != nil {
		return nil, err
	}
	if err := resolveNames(&setting, &options); err != nil {
		return nil, err
	}
	s := new(Session)
	w := &s.world
	if err := w.begin(&setting, options); err != nil {
		return nil, err
	}
	if w.over {
		s.Close()
		last := len(w.recorder.Trace.Entries) - 1
		return nil, fmt.Errorf("no mediator came up: %s", w.recorder.Trace.Lines([]int{last})[0])
	}
	w.tokenStream.Seed(key) // no token is drawn before the first request
	return s, nil
}

// Close lets go of the drivers. The controller is left running, as it is after any run.
func (s *Session) Close() { s.world.releaseDrivers() }

// Hello is what the drivers are told of the device.
func (s *Session) Hello() *driver.Hello { return &s.world.guests[0].hello }

// Err says why the session can do no more, or is nil.
func (s *Session) Err() error {
	switch w := &s.world; {
	case w.over || len(w.pending) > 0:
		return errors.New("the mediator left a request unfinished")
	case w.stopped:
		return w.mediator.Err()
	case w.recorder.Now > maxSessionTime:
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
	w := &s.world
	w.guard(func() {
		if s.judged {
			s.turnPage()
		}
		for i := range calls {
			s.submit(&calls[i])
		}
		w.settle()
		w.compareMemory()
		w.recorder.Add(&trace.End{})
	})
	for i := range calls {
		call := &calls[i]
		call.Outcome, call.Done = trace.Failed, 0
		if r := w.requests.labelled(driver.RequestID(call.Step.Request)); r.result != nil {
			call.Outcome, call.Done = r.result.Outcome, r.result.Done
		} else if r.state == refused {
			call.Outcome = trace.NotStarted
		}
	}
	s.judged = true
	return w.conclude(new(Result), s.stream.Check(&w.recorder.Trace)), nil
}

// admit checks the calls, and numbers them.
func (s *Session) admit(calls []Call) error {
	w := &s.world
	if len(calls) > min(w.settings.MaxPending, maxSessionID) {
		return fmt.Errorf("%d calls are more than may be pending", len(calls))
	}
	for i := range calls {
		call := &calls[i]
		if s.lastID = s.lastID%maxSessionID + 1; s.lastID == 1 {
			w.spareMail = nil // or each would in time keep room for the longest proposal
		}
		step := &call.Step
		step.Request = s.lastID
		movesData := step.Verb == scenario.Read || step.Verb == scenario.Write
		if !step.Verb.Submits() || movesData && (len(call.Data) == 0 || uint64(len(call.Data)) != step.Blocks*uint64(w.geometry.BlockBytes)) {
			return fmt.Errorf("%q with %d bytes is no request", step, len(call.Data))
		}
		if first := uint64(w.terms.First); step.Verb != scenario.Flush &&
			(step.Blocks == 0 || step.Blocks > uint64(w.terms.Blocks) || step.LBA < first || step.LBA-first > uint64(w.terms.Blocks)-step.Blocks) {
			return fmt.Errorf("%q is not within the %d blocks at LBA %d", step, w.terms.Blocks, first)
		}
		for j := range call.Ambushes {
			ambush := &call.Ambushes[j]
			if ambush.Request = step.Request; ambush.Verb != scenario.Move && ambush.Verb != scenario.Fault {
				return fmt.Errorf("%q is neither a move nor a fault", ambush)
			}
			if err := resolveStep(ambush, &w.options); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Session) submit(call *Call) {
	w := &s.world
	r := w.requests.get(trace.RequestID(call.Step.Request))
	r.data = call.Data
	for i := range call.Ambushes {
		_ = w.apply(&call.Ambushes[i]) // one that cannot be laid changes nothing
	}
	if w.submitStep(r, &call.Step) != nil {
		r.state = refused
	}
}

// turnPage forgets the last window, and replaces the drivers that did not outlast it.
func (s *Session) turnPage() {
	w := &s.world
	overBudget := driversOverBudget(&w.recorder.Trace)
	setup, now := w.recorder.Trace.Setup, w.recorder.Now
	w.recorder.Reset()
	w.reel.Rewind()
	w.recorder.Trace.Setup, w.recorder.Now = setup, now
	for _, r := range w.requests.all() {
		w.requests.client[r.id], r.data = nil, nil
	}
	w.requests.used, w.addressed, w.addressedEarlier = 0, w.addressed[:0], 0
	for _, g := range w.guests {
		if g.detached || slices.Contains(overBudget, g.id) {
			g.renew()
		}
	}
}

func driversOverBudget(t *trace.Trace) (drivers []trace.DriverID) {
	var speaker trace.DriverID
	for _, entry := range t.Entries {
		reason := trace.Accepted
		switch e := entry.Event.(type) {
		case *trace.Observe:
			speaker, reason = e.Driver, e.Reason
		case *trace.Propose:
			speaker = e.Driver
		case *trace.Verdict:
			reason = e.Reason
		}
		if reason == trace.OverBudget && !slices.Contains(drivers, speaker) {
			drivers = append(drivers, speaker)
		}
	}
	return drivers
}

// renew gives the guest a fresh instance, in the memory and under the id of its last.
func (g *guest) renew() {
	w := g.world
	if !g.detached {
		g.detach("")
	}
	defer func(attachments int) { w.attachments = attachments }(w.attachments)
	w.attachments = slices.Index(w.adversaries, g.driver)
	g.attach(g.port.Replace())
	w.drain()
}

// returnData gives a session's client what it read, and looks over what it wrote.
func (r *request) returnData() {
	if r.submit.Op == trace.Read {
		copy(r.data, r.buffer.Data)
	} else if !bytes.Equal(r.buffer.Data, r.data) {
		r.result.Damage = "the data to be written"
	}
}
