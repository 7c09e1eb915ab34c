// Package search is the scheduler for a caller that tries every order of events. It lists the
// steps that a run could take next, and hashes the run's state so that the caller can skip those
// that it has seen. sim.Frontier is its public form, and package explore its user.
package search

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/internal/fingerprint"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// Run is a scripted run on the model that is taken one step at a time.
type Run struct {
	engine.View
	engine *engine.Engine
	// setUpEntries counts the trace's entries that come before any step.
	setUpEntries int
	steps        int
	// honest are the proposals on their way that no move has had a chance at.
	honest    []honestProposal
	afterMove bool
	// executions is what decides the device's contents, beyond what the trace shows.
	executions []byte
	printer    fingerprint.Printer
}

type honestProposal struct {
	serial int
	// stepIndex is that of the Observe which it answers.
	stepIndex int
}

// Begin takes over an engine that has just begun a run.
func (r *Run) Begin(e *engine.Engine) {
	r.View, r.engine, r.setUpEntries, r.steps = e.View(), e, len(e.Trace().Entries), 0
	r.honest, r.afterMove, r.executions = r.honest[:0], false, r.executions[:0]
}

// Do takes a step. It returns how many crash points the step passed, or what stood in its way.
func (r *Run) Do(step *scenario.Step) (points int, obstacle error) {
	last, delivered := r.LastMessage(step.Request), []int{}
	if step.Verb == scenario.Observe || step.Verb == scenario.Propose {
		delivered = append(delivered, r.FirstMessage(step.Request).Serial)
	}
	for _, member := range step.Members.All() {
		delivered = append(delivered, r.FirstMessage(member).Serial)
	}
	pointsBefore, commandsBefore, entriesBefore := r.PointsPassed(), r.Commands(), len(r.engine.Trace().Entries)

	obstacle = r.engine.Do(step)

	r.honest = slices.DeleteFunc(r.honest, func(p honestProposal) bool { return !r.Up() || slices.Contains(delivered, p.serial) })
	answer := r.LastMessage(step.Request)
	if step.Verb == scenario.Observe && answer.Serial > last.Serial && !r.afterMove && answer.Verb == scenario.Propose && answer.Move == 0 {
		r.honest = append(r.honest, honestProposal{answer.Serial, r.steps})
	}
	r.noteDevice(step, commandsBefore, r.engine.Trace().Entries[entriesBefore:])
	r.afterMove = step.Verb == scenario.Move
	r.steps++
	return r.PointsPassed() - pointsBefore, obstacle
}

// noteDevice keeps the order of executions, and what each flush was too early to
// cover. A power cut leaves nothing of either but the blocks themselves.
func (r *Run) noteDevice(step *scenario.Step, commandsBefore int, entries []trace.Entry) {
	switch {
	case slices.ContainsFunc(entries, func(e trace.Entry) bool { _, cut := e.Event.(*trace.PowerCut); return cut }):
		r.executions = r.AppendMedia(r.executions[:0])
	case step.Verb == scenario.Execute:
		r.executions = append(r.executions, byte(step.Request))
	default:
		for place := commandsBefore; place < r.Commands(); place++ {
			rung := r.RawCommandAt(place)
			for i := 0; i < place && rung.Opcode() == nvme.OpFlush; i++ {
				r.executions = append(r.executions, ^byte(r.CommandAt(i).Request))
			}
		}
	}
}

// Next appends the steps that the run could take of its own accord.
func (r *Run) Next(steps []scenario.Step) []scenario.Step {
	if r.Over() {
		return steps
	}
	for id := range r.HighestRequest() + 1 {
		if verb := r.FirstMessage(id).Verb; verb != 0 {
			steps = append(steps, scenario.Step{Verb: verb, Request: id})
		}
		switch c, place := r.CommandOf(id); {
		case place < 0 || c.Stuck:
		case c.Stage == engine.Fetched:
			steps = append(steps, scenario.Step{Verb: scenario.Execute, Request: id})
		default:
			steps = append(steps, scenario.Step{Verb: scenario.Post, Request: id})
		}
	}
	if !r.Up() {
		return append(steps, scenario.Step{Verb: scenario.Restart})
	}
	if r.Unpolled() {
		steps = append(steps, scenario.Step{Verb: scenario.Poll})
	}
	return steps
}

// Origin returns the index of the Observe step behind the request's next message, if that is an honest proposal.
func (r *Run) Origin(id scenario.RequestID) (stepIndex int, ok bool) {
	return r.origin(r.FirstMessage(id).Serial)
}

func (r *Run) origin(serial int) (stepIndex int, ok bool) {
	for _, p := range r.honest {
		if p.serial == serial {
			return p.stepIndex, true
		}
	}
	return 0, false
}

// Fingerprint returns two hashes: of the whole state, and of the part of it that would outlive a crash.
func (r *Run) Fingerprint(future fingerprint.Future) (whole, lasting [16]byte) {
	p := &r.printer
	p.Begin(r.engine.Trace().Entries[r.setUpEntries:], r.Now(), future)
	p.History()
	p.Bytes(r.executions)
	r.PrintLasting(p)
	if future.Requests {
		p.Overheard(int(r.HighestRequest()))
	}
	lasting = p.Sum()

	p.Bytes(lasting[:])
	if r.Up() {
		r.PrintRunning(p, func(serial int) bool { _, honest := r.origin(serial); return honest })
	}
	return p.Sum(), lasting
}
