package sim

import (
	"cmp"
	"time"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// swarm draws the steps of a seeded run.
type swarm struct {
	scribe
	source *choice.Source
	mix    generate.Mix
	agenda agenda

	hostility hostility
	trouble   trouble

	submitted int
	// next is a request that was drawn, and waits for room on its blocks.
	next                          scenario.Step
	submitPlanned, restartPlanned bool
}

var driverNames = Drivers()

// prepare draws what is on in this run, and returns the setting that it starts from.
func (s *swarm) prepare(w *world, source *choice.Source, mix generate.Mix, options *Options) scenario.Scenario {
	*s = swarm{scribe: scribe{world: w}, source: source, mix: mix, agenda: s.agenda[:0]}
	setting := scenario.Scenario{Device: mix.Device, Mediator: mix.Mediator}
	for range mix.Drivers {
		setting.Drivers = append(setting.Drivers, scenario.Driver{ID: scenario.DriverID(len(setting.Drivers) + 1), Name: s.drawDriver(options)})
	}
	if mix.Fallback {
		setting.Drivers = append(setting.Drivers, scenario.Driver{ID: scenario.DriverID(mix.Drivers + 1), Name: referenceDriver, Fallback: true})
	}
	s.hostility = drawHostility(source, &mix)
	s.trouble = drawTrouble(source, &mix, options)
	return setting
}

func (s *swarm) drawDriver(options *Options) string {
	return cmp.Or(options.Driver, choice.Pick(s.source, driverNames...))
}

func (s *swarm) play() {
	s.drawSteps()
	s.end()
	s.countHonestRequests()
}

// drawSteps goes on until every request is made and nothing is left to happen.
func (s *swarm) drawSteps() {
	w := s.world
	for !w.over {
		s.plan()
		wake, hasTimer := w.nextWake()
		planned := len(s.agenda) > 0
		switch now := w.recorder.Now; {
		case !planned && !hasTimer:
			return
		case hasTimer && wake <= now:
			s.do(scenario.Step{Verb: scenario.Poll})
		case hasTimer && (!planned || wake <= s.agenda.first().at):
			s.do(scenario.Step{Verb: scenario.Wait, Duration: wake - now})
		default:
			s.skipTo(s.agenda.first().at)
			s.keep(s.agenda.pop())
		}
	}
}

// plan gives a time to all that has come up.
func (s *swarm) plan() {
	w := s.world
	for _, n := range w.news[w.newsRead:] {
		switch n.kind {
		case messageSent:
			s.after(s.mix.MessageDelay, dueMessage, n.request)
		case commandRung:
			s.after(s.mix.DeviceDelay, dueExecution, n.request)
		case commandExecuted:
			s.after(s.completionDelay(), dueCompletion, n.request)
		}
	}
	w.forgetNews()
	if !s.submitPlanned && s.hasRoomForNext() {
		s.submitPlanned = true
		s.after(s.mix.ClientDelay, dueSubmit, nil)
	}
	if !s.restartPlanned && (w.stopped || w.mediator == nil) && s.submitted < s.mix.Requests {
		s.restartPlanned = true
		s.after(s.mix.DeviceDelay+s.mix.MessageDelay, dueRestart, nil)
	}
}

// after plans something within the longest delay, in whole microseconds.
func (s *swarm) after(longest time.Duration, kind appointmentKind, r *request) {
	delay := time.Duration(s.source.Below(uint64(longest/time.Microsecond)+1)) * time.Microsecond
	s.agenda.add(s.world.recorder.Now+delay, kind, r)
}

// keep keeps an appointment, if what it was for still stands.
func (s *swarm) keep(a appointment) {
	w, r := s.world, a.request
	switch a.kind {
	case dueSubmit:
		s.submit()
	case dueMessage:
		s.deliverNext(r)
	case dueExecution:
		if c := w.commandOf(r); c != nil && c.stage == fetched {
			s.armFaults(c)
			s.doOn(scenario.Execute, r)
		}
	case dueCompletion:
		s.complete(r)
	case duePoll:
		if w.unpolled {
			s.do(scenario.Step{Verb: scenario.Poll})
		}
	case dueUpset:
		s.upset()
	case dueRestart:
		if s.restartPlanned = false; w.stopped || w.mediator == nil {
			s.do(scenario.Step{Verb: scenario.Restart})
		}
	}
}

func (s *swarm) complete(r *request) {
	switch c := s.world.commandOf(r); {
	case c == nil || c.stuck || c.stage != executed:
	case s.source.OneIn(6):
		// Completions pile up, and are handled in one poll.
		s.doOn(scenario.Post, r)
		s.after(s.mix.DeviceDelay/4, duePoll, nil)
	default:
		s.doOn(scenario.Complete, r)
	}
}

// hasRoomForNext draws the next request if need be, and says whether the client may submit it.
func (s *swarm) hasRoomForNext() bool {
	w := s.world
	if s.submitted == s.mix.Requests || len(w.pending) >= s.mix.Window || w.mediator == nil {
		return false
	}
	if s.next.Verb == 0 {
		s.next = s.mix.Request(s.source)
	}
	overlapping := 0
	for _, r := range w.pending {
		if max(uint64(r.submit.LBA), s.next.LBA) < min(uint64(r.submit.LBA)+uint64(r.submit.Blocks), s.next.LBA+s.next.Blocks) {
			overlapping++
		}
	}
	// A stopped mediator's refusals are worth seeing, but not for the rest of the workload.
	return overlapping < generate.MaxPendingOnBlock && !(w.stopped && w.requests.get(trace.RequestID(s.submitted)).state == refused)
}

func (s *swarm) submit() {
	if s.submitPlanned = false; s.world.mediator == nil {
		return
	}
	step := s.next
	s.next = scenario.Step{}
	s.submitted++
	step.Request = scenario.RequestID(s.submitted)
	place := s.source.Between(0, s.mix.Drivers-1)
	if place > 0 {
		step.Driver = scenario.DriverID(place + 1)
	}
	s.armBadRequest(step.Request)
	s.armMoves(&step, place)
	s.do(step)
	s.planUpset()
}

// countHonestRequests counts what nothing but its own driver could have kept from finishing.
func (s *swarm) countHonestRequests() {
	w := s.world
	if w.disturbed || s.mix.Tight {
		return
	}
	for _, r := range w.requests.client {
		if r != nil && r.firstOwner != nil && r.state != refused && !r.firstOwner.hostile && (r.owner == nil || !r.owner.hostile) {
			w.coverage.HonestRequests++
			if r.state == ended && r.result.Outcome == trace.OK {
				w.coverage.HonestFinished++
			}
		}
	}
}
