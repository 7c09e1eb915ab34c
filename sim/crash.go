package sim

import (
	"slices"

	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// point is a place where a crash can strike: a call that the mediator makes on
// its Bus or its log, or a moment between its calls.
type point uint8

const (
	// pointBetween has no name of its own, so only pointAny strikes there.
	pointBetween point = iota
	pointAny
	pointMidAppend
	pointBeforeReply
	// Each of these is followed by its "after".
	pointBeforeIntent
	_
	pointBeforeDoorbell
	_
	pointBeforeCompletion
	_
	pointBeforeOutcome
	_
	pointBeforeMap
	_
	pointBeforeUnmap
	_
	pointBeforeRegister
	_
	pointBeforeStart
	_
	pointCount
)

var pointNames = [pointCount]string{
	"", "any", "mid-append", "before-reply",
	"before-intent", "after-intent", "before-doorbell", "after-doorbell",
	"before-completion", "after-completion", "before-outcome", "after-outcome",
	"before-map", "after-map", "before-unmap", "after-unmap",
	"before-register", "after-register", "before-start", "after-start",
}

func (p point) after() point { return p + 1 }

// armedCrash is a Crash or PowerCut step that waits for its point. It is thrown
// as a panic, which is how a process dies in the middle of the mediator's code.
type armedCrash struct {
	step  scenario.Step
	point point
	index int
}

func (w *world) crashStep(step *scenario.Step) error {
	if step.Verb == scenario.PowerCut && w.options.Drive != nil {
		return errNoPowerSwitch
	}
	crash := armedCrash{*step, point(slices.Index(pointNames[:], step.Name)), w.stepIndex}
	if crash.point == pointBetween {
		w.crash(crash)
	} else {
		w.armedCrashes = append(w.armedCrashes, crash)
	}
	return nil
}

// pass goes by a point, unless a crash is waiting there.
func (w *world) pass(at point) {
	if !w.quiet {
		w.pointsPassed++
		if len(w.armedCrashes) > 0 {
			w.springCrash(at)
		}
	}
}

func (w *world) springCrash(at point) {
	for i := range w.armedCrashes {
		armed := &w.armedCrashes[i]
		if armed.point != at && armed.point != pointAny {
			continue
		}
		if armed.step.Skip--; armed.step.Skip < 0 {
			crash := armedCrash{armed.step, at, armed.index}
			w.sprung(crash.step.Request, func(a *ambush) bool { return a.index == crash.index })
			w.armedCrashes = slices.Delete(w.armedCrashes, i, i+1)
			panic(crash)
		}
	}
}

func (w *world) crash(c armedCrash) {
	w.disturbed = true
	w.coverage.points[c.point]++
	w.log.interrupt()
	if c.step.Verb == scenario.Crash {
		w.coverage.reach(pathCrash)
		w.recorder.Add(&trace.Crash{Point: pointNames[c.point]})
	} else {
		w.coverage.reach(pathPowerCut)
		w.coverage.reachIf(len(w.commands) > 0, pathCutInFlight)
		w.model.PowerCut(c.step.Keep, c.step.Tear)
		w.log.powerCut(c.step.LogBytes, c.step.ZeroFill)
		w.loseCommands()
		w.needsAudit = true
		w.recorder.Add(&trace.PowerCut{Point: pointNames[c.point]})
	}
	w.bury()
}

// bury lets go of all that died with the mediator. The device is not among it.
func (w *world) bury() {
	w.mediator, w.auditor, w.stopped, w.unpolled = nil, nil, false, false
	w.compareMemory()
	w.tap.Orphan()
	if m := w.delivering; m != nil {
		w.delivering = nil
		w.recycle(m)
	}
	w.dropMail(nil)
	w.abandonRequests()
}

func (w *world) abandonRequests() {
	for len(w.pending) > 0 {
		w.close(w.pending[0], lostInCrash, true)
	}
}
