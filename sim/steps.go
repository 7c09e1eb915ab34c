package sim

import (
	"errors"

	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

var (
	errNotPending = errors.New("the request is not pending")
	errNoMessage  = errors.New("its driver has sent no such message")
	errNoCommand  = errors.New("the request has no command that the device could take this far")
	errDown       = errors.New("no mediator is running")
	errGone       = errors.New("the driver is gone")
)

// do takes one step, and says what stands in its way if it cannot happen. A step
// that a crash cuts short has happened.
func (w *world) do(step *scenario.Step) (obstacle error) {
	if step.Verb.Submits() || step.Verb == scenario.Replace || step.Verb == scenario.Move && step.Driver != 0 {
		w.ensureUp()
	}
	if w.over {
		return nil
	}
	defer w.catch()
	if !w.scripted || !liesInWait(step) {
		return w.apply(step)
	}
	w.layAmbush(step)
	if obstacle = w.apply(step); obstacle != nil {
		w.sprung(step.Request, func(a *ambush) bool { return a.index == w.stepIndex })
	}
	return obstacle
}

func (w *world) apply(step *scenario.Step) error {
	r := w.requests.get(trace.RequestID(step.Request))
	switch step.Verb {
	case scenario.Observe:
		return w.observeStep(r, step)
	case scenario.Propose:
		return w.proposeStep(r, step)
	case scenario.Execute:
		return w.advance(r, executed)
	case scenario.Post:
		return w.advance(r, posted)
	case scenario.Complete:
		return w.completeStep(r)
	case scenario.Poll:
		if w.mediator == nil {
			return errDown
		}
		w.poll()
	case scenario.Finish:
		return w.finish(r)
	case scenario.Settle:
		w.settle()
	case scenario.Wait:
		w.waitUntil(w.recorder.Now + step.Duration)
	case scenario.Move:
		return w.armMove(r, step)
	case scenario.Fault:
		return w.inject(r, step)
	case scenario.Crash, scenario.PowerCut:
		return w.crashStep(step)
	case scenario.Restart:
		w.restart()
	case scenario.Replace:
		return w.replace(step)
	case scenario.Expect:
		return w.expect(r, step)
	default:
		return w.submitStep(r, step)
	}
	return nil
}
