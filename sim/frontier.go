package sim

import (
	"cmp"
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// Frontier is a run that is taken one step at a time, for a search over all the
// orders of events. It cannot go back: Begin starts the next run in the same memory.
// The zero Frontier is ready to use, by one goroutine.
type Frontier struct {
	simulator Simulator
	// setUpEntries counts those that come before any step.
	setUpEntries int
	// plans are the proposals on their way that no move has had a chance at.
	plans     []plannedProposal
	afterMove bool
	// executions is what decides the device's contents, beyond what the trace shows.
	executions []byte

	history history
	printer printer
}

type plannedProposal struct {
	message *message
	// stepIndex is that of the Observe which it answers.
	stepIndex int
}

// Begin starts a run on the model with a scenario's settings. Its steps and its
// specification are not used.
func (f *Frontier) Begin(setting *scenario.Scenario, options Options) error {
	if options.Drive != nil {
		return errors.New("only a run on the model can be searched")
	}
	for _, d := range setting.Drivers {
		if _, err := options.factory(d.Name); err != nil {
			return err
		}
	}
	options.Spec = cmp.Or(options.Spec, spec.NVMe())
	w := &f.simulator.world
	if err := w.begin(setting, options); err != nil {
		return err
	}
	w.scripted, w.stepIndex = true, 0
	f.setUpEntries, f.plans, f.afterMove, f.executions = len(w.recorder.Trace.Entries), f.plans[:0], false, f.executions[:0]
	return nil
}

// Do takes a well-formed step. It returns how many crash points the step passed,
// as "at=any" counts them, or what stood in its way.
func (f *Frontier) Do(step *scenario.Step) (points int, obstacle error) {
	w := &f.simulator.world
	lane := &w.requests.get(trace.RequestID(step.Request)).lane
	head, tail := lane.head, lane.tail
	pointsBefore, commandsBefore, entriesBefore := w.pointsPassed, len(w.commands), len(w.recorder.Trace.Entries)

	obstacle = w.do(step)

	delivered := step.Verb == scenario.Observe || step.Verb == scenario.Propose
	f.plans = slices.DeleteFunc(f.plans, func(p plannedProposal) bool { return w.mediator == nil || delivered && p.message == head })
	answered := step.Verb == scenario.Observe && lane.head != nil && (lane.tail != tail || head == tail)
	if answered && !f.afterMove && lane.tail.isPropose && lane.tail.move == 0 {
		f.plans = append(f.plans, plannedProposal{lane.tail, w.stepIndex})
	}
	f.noteDevice(step, commandsBefore, w.recorder.Trace.Entries[entriesBefore:])
	f.afterMove = step.Verb == scenario.Move
	w.stepIndex++
	return w.pointsPassed - pointsBefore, obstacle
}

// noteDevice keeps the order of executions, and what each flush was too early to
// cover. A power cut leaves nothing of either but the blocks themselves.
func (f *Frontier) noteDevice(step *scenario.Step, commandsBefore int, entries []trace.Entry) {
	w := &f.simulator.world
	switch {
	case slices.ContainsFunc(entries, func(e trace.Entry) bool { _, cut := e.Event.(*trace.PowerCut); return cut }):
		f.executions = f.executions[:0]
		for _, s := range w.addressed {
			start, lengthBytes := len(f.executions), int(s.end-s.start)*w.geometry.BlockBytes
			f.executions = append(f.executions, make([]byte, lengthBytes)...)
			w.model.ReadMedia(nvme.LBA(s.start), f.executions[start:])
		}
	case step.Verb == scenario.Execute:
		f.executions = append(f.executions, byte(step.Request))
	case len(w.commands) > commandsBefore && w.commands[commandsBefore].raw.Opcode() == nvme.OpFlush:
		for _, c := range w.commands[:commandsBefore] {
			f.executions = append(f.executions, ^byte(c.request.id))
		}
	}
}

// Next appends the steps that the run could take of its own accord, each a single
// event: a message's delivery, a command's next stage, a poll, or a restart.
func (f *Frontier) Next(steps []scenario.Step) []scenario.Step {
	w := &f.simulator.world
	if w.over {
		return steps
	}
	for _, r := range w.requests.client {
		if r == nil {
			continue
		}
		add := func(verb scenario.Verb) {
			steps = append(steps, scenario.Step{Verb: verb, Request: scenario.RequestID(r.id)})
		}
		switch m := r.lane.head; {
		case m == nil:
		case m.isPropose:
			add(scenario.Propose)
		default:
			add(scenario.Observe)
		}
		switch c := w.commandOf(r); {
		case c == nil || c.stuck:
		case c.stage == fetched:
			add(scenario.Execute)
		default:
			add(scenario.Post)
		}
	}
	if w.mediator == nil {
		return append(steps, scenario.Step{Verb: scenario.Restart})
	}
	if w.unpolled {
		steps = append(steps, scenario.Step{Verb: scenario.Poll})
	}
	return steps
}

// Origin returns the index of the Observe step behind the request's next message,
// if that is an honest proposal and no move was armed just before that step.
func (f *Frontier) Origin(id scenario.RequestID) (stepIndex int, ok bool) {
	head := f.simulator.world.requests.get(trace.RequestID(id)).lane.head
	for _, p := range f.plans {
		if p.message == head {
			return p.stepIndex, true
		}
	}
	return 0, false
}

// Pending reports whether the request is submitted and has not ended, so that a move can be armed on it.
func (f *Frontier) Pending(id scenario.RequestID) bool {
	return f.simulator.world.requests.get(trace.RequestID(id)).state == pending
}

// Armed reports whether a move on the request has yet to strike.
func (f *Frontier) Armed(id scenario.RequestID) bool {
	return slices.ContainsFunc(f.simulator.world.ambushes[id], func(a ambush) bool {
		return a.step.Verb == scenario.Move
	})
}

// Judge checks the run so far, but for linearizability. The trace is good until the run goes on.
func (f *Frontier) Judge() (*trace.Trace, []check.Violation) {
	w := &f.simulator.world
	w.compareMemory()
	return &w.recorder.Trace, f.simulator.checker.Check(&w.recorder.Trace, check.Options{SkipLinearizability: true}).Violations
}

// Finish ends the run as a scenario's end does, and applies every check.
func (f *Frontier) Finish() *Result {
	f.simulator.world.finale()
	return f.simulator.judge(new(Result))
}
