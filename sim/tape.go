package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

// RunTape does the run that a fuzzer's bytes stand for, and checks it. Every tape
// is a valid run, and each byte makes one decision of it. Like a seed, a tape is
// good for one version of the code: [Simulator.TapeScenario] gives the lasting form.
func RunTape(tape []byte, options Options) (*Result, error) {
	return new(Simulator).RunTape(tape, options)
}

// RunTape is like the function [RunTape].
func (s *Simulator) RunTape(tape []byte, options Options) (*Result, error) {
	return s.runTape(tape, options, s.transcriptFor(&options))
}

// TapeScenario runs a tape, and returns it as a scenario that replays to the same trace.
func (s *Simulator) TapeScenario(tape []byte, options Options) (*scenario.Scenario, error) {
	script := new(scenario.Scenario)
	if _, err := s.runTape(tape, options, script); err != nil {
		return nil, err
	}
	return script, nil
}

func (s *Simulator) runTape(tape []byte, options Options, transcript *scenario.Scenario) (*Result, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if options.Drive != nil {
		return nil, errors.New("a tape runs on the model only, not on a drive")
	}
	if options.Spec == nil {
		options.Spec = spec.NVMe()
	}
	p := &s.player
	p.world = &s.world
	p.plan.read(tape, &options)
	if err := p.begin(p.plan.setting, options, transcript); err != nil {
		return nil, fmt.Errorf("sim: a tape's setting is unusable: %w", err)
	}
	p.play()
	result := new(Result)
	s.world.offerRecording(result, transcript, nil)
	return s.judge(result), nil
}

// tapePlayer carries out a plan. The whole order of events is fixed beforehand, and a
// turn that finds nothing to do is passed: so no decision depends on how another came out.
type tapePlayer struct {
	scribe
	plan  tapePlan
	turns []turn
	// turnedAway is set once a stopped mediator has refused a request.
	turnedAway bool

	// For sorting: places holds where the next turn of each moment goes.
	unsorted []turn
	places   []int
}

// turn is a request's chance to take one step of its life.
type turn struct {
	moment  int
	kind    turnKind
	round   uint8
	request *plannedRequest
}

type turnKind uint8

const (
	turnSubmit turnKind = iota
	// These four come once a round.
	turnObserve
	turnPropose
	turnExecute
	turnComplete
	turnFinish
	turnUpset
	turnKinds
)

const (
	// A request's first commands are ordered by the tape. Any others run in its turn to finish.
	tapeRounds   = 3
	roundMoments = 12
	// messagesPerTurn lets a driver try again after a rejection, and cuts a flood short.
	messagesPerTurn = 8
)

// plainMoments count from the submission. At the plainest pace a request is observed
// before the one ahead of it is proposed, and proposed before that one completes.
var plainMoments = [turnKinds]int{
	turnObserve: 1, turnPropose: 6, turnExecute: 8, turnComplete: 11, turnFinish: tapeRounds * roundMoments, turnUpset: 7,
}

func (p *tapePlayer) play() {
	p.turns, p.turnedAway = p.turns[:0], false
	if len(p.plan.requests) > 0 {
		p.schedule()
		p.arm(p.plan.opening.moves[0], p.plan.opening.fault)
	}
	for i := 0; i < len(p.turns) && !p.world.over; i++ {
		p.take(p.turns[i])
	}
	p.end()
}

func (p *tapePlayer) schedule() {
	for i := range p.plan.requests {
		r := &p.plan.requests[i]
		start := i*p.plan.pace + r.delays[turnSubmit]
		p.turns = append(p.turns, turn{start, turnSubmit, 0, r})
		for kind := turnObserve; kind < turnKinds; kind++ {
			for round := 0; round == 0 || round < tapeRounds && kind <= turnComplete; round++ {
				p.turns = append(p.turns, turn{start + plainMoments[kind] + r.delays[kind] + round*roundMoments, kind, uint8(round), r})
			}
		}
	}
	opening := &p.plan.opening
	start := int(opening.submit.Request-1) * p.plan.pace
	p.turns = append(p.turns, turn{start + plainMoments[turnUpset] + opening.delays[turnUpset], turnUpset, 0, opening})
	p.sortTurns()
}

// sortTurns orders them by moment, and is stable. It counts, since a fuzzer's
// instrumentation makes comparing dear, and would report each order as new coverage.
func (p *tapePlayer) sortTurns() {
	last := 0
	for i := range p.turns {
		last = max(last, p.turns[i].moment)
	}
	p.places = append(p.places[:0], make([]int, last+2)...)
	for i := range p.turns {
		p.places[p.turns[i].moment+1]++
	}
	for moment := range last {
		p.places[moment+1] += p.places[moment]
	}
	p.unsorted = append(p.unsorted[:0], p.turns...)
	for _, t := range p.unsorted {
		p.turns[p.places[t.moment]] = t
		p.places[t.moment]++
	}
}

// arm takes those of the steps that are planned at all.
func (p *tapePlayer) arm(steps ...scenario.Step) {
	for _, step := range steps {
		if step.Verb != 0 {
			p.do(step)
		}
	}
}

func (p *tapePlayer) take(t turn) {
	w, planned := p.world, t.request
	r := w.requests.get(trace.RequestID(planned.submit.Request))
	switch c := w.commandOf(r); t.kind {
	case turnSubmit:
		p.submit(r, planned)
	case turnObserve:
		if m := r.lane.head; m != nil && !m.isPropose {
			p.deliverNext(r)
		}
	case turnPropose:
		for i := 0; i < messagesPerTurn && r.lane.head != nil && !w.over; i++ {
			p.deliverNext(r)
		}
	case turnExecute:
		if c != nil && c.stage == fetched {
			if planned.faultRound == t.round {
				p.arm(planned.fault)
			}
			p.doOn(scenario.Execute, r)
		}
	case turnComplete:
		if c != nil && c.stage == executed && !c.stuck {
			p.doOn(planned.completion, r)
		}
	case turnFinish:
		if r.state == pending {
			p.doOn(scenario.Finish, r)
		}
	case turnUpset:
		p.upset(planned.upset)
	}
}

func (p *tapePlayer) submit(r *request, planned *plannedRequest) {
	w := p.world
	if len(w.pending) >= generate.MaxPendingOnBlock {
		p.doOn(scenario.Finish, w.pending[0])
	}
	// A stopped mediator's refusal is worth seeing, but not for the rest of the tape.
	if w.stopped && p.turnedAway {
		p.do(scenario.Step{Verb: scenario.Restart})
	}
	p.arm(planned.moves[:]...)
	p.do(planned.submit)
	p.turnedAway = w.stopped && r.state == refused
}

func (p *tapePlayer) upset(step scenario.Step) {
	w := p.world
	switch step.Verb {
	case 0:
		return
	case scenario.Replace, scenario.Move:
		if w.mediator == nil {
			return
		}
		g := w.guest(step.Driver).heir()
		if step.Driver = scenario.DriverID(g.id); step.Verb == scenario.Replace {
			step.Successor = scenario.DriverID(len(w.guests) + 1)
		} else if slices.ContainsFunc(w.pending, func(r *request) bool { return r.owner == g }) {
			// An adversary remembers proposals only while a move is armed. What this one found
			// could hang on another that never strikes, and so is in no transcript.
			return
		}
	case scenario.Crash, scenario.PowerCut:
		if slices.Contains(pointNames[pointBeforeRegister:], step.Name) {
			// These points lie in a recovery, which takes an earlier crash.
			p.do(scenario.Step{Verb: scenario.Crash})
		}
	case scenario.Fault:
		p.fault(step)
		return
	}
	p.do(step)
}

// fault strikes where it can show: left to chance, these two would need several bytes right at once.
func (p *tapePlayer) fault(step scenario.Step) {
	w := p.world
	f, _ := faultNamed(step.Name)
	if f == faultRepeatCompletion {
		step.Request = p.latestWithSlotReused(step.Request)
	}
	// A bad request is the first that is still to come.
	for f == faultBadRequest && (step.Request == 0 || w.requests.get(trace.RequestID(step.Request)).state != unsubmitted) {
		step.Request++
	}
	p.do(step)
	if f.isMishap() {
		p.provoke(f, step.Argument%3)
	}
	if f == faultJamReset && len(w.commands) > 0 {
		p.do(scenario.Step{Verb: scenario.Wait, Duration: w.settings.CommandTimeout})
	}
}

// latestWithSlotReused looks back from a request for one whose last command's slot holds a
// newer command by now. If there is none, it returns the request itself.
func (p *tapePlayer) latestWithSlotReused(from scenario.RequestID) scenario.RequestID {
	w := p.world
	for id := from; id > 0; id-- {
		r := w.requests.get(trace.RequestID(id))
		sameSlot := func(c command) bool { return c.raw.ID()%driver.MaxSlots == r.completed%driver.MaxSlots }
		if r.completedIn == w.resets && slices.ContainsFunc(w.commands, sameSlot) {
			return id
		}
	}
	return from
}
