package sim

import (
	"time"

	"github.com/doorbell/doorbell/sim/trace"
)

// news is work that has come up, for whoever decides the order of events.
type news struct {
	kind    newsKind
	request *request
}

type newsKind uint8

const (
	messageSent newsKind = iota
	commandRung
	commandExecuted
)

func (w *world) poll() {
	w.spend()
	w.unpolled = false
	w.noteStop(w.mediator.Poll())
	w.drain()
}

func (w *world) noteStop(cause error) {
	if cause != nil && !w.stopped {
		w.stopped = true
		w.noteError(cause)
		w.recorder.Add(&trace.Stop{Cause: cause.Error()})
		w.coverage.reach(pathFailStop)
	}
}

// nextWake returns when the mediator's next timer is due.
func (w *world) nextWake() (time.Duration, bool) {
	if w.mediator == nil {
		return 0, false
	}
	return w.mediator.NextWake()
}

// waitUntil moves the clock, and wakes the mediator exactly at each of its timers.
func (w *world) waitUntil(then time.Duration) {
	for wake, ok := w.nextWake(); ok && wake <= then; wake, ok = w.nextWake() {
		if wake > w.recorder.Now {
			if w.mail == 0 && len(w.commands) == 0 && !w.unpolled {
				w.recorder.Add(&trace.Idle{})
			}
			w.recorder.Now = wake
		}
		w.poll()
	}
	w.recorder.Now = max(w.recorder.Now, then)
}

// work does the next thing that a request is waiting for, if that takes no time.
func (w *world) work(r *request) bool {
	if r.lane.head != nil {
		w.deliver(r.lane.pop())
		return true
	}
	return w.runCommand(r)
}

func (w *world) runCommand(r *request) bool {
	c := w.commandOf(r)
	if c == nil || c.stuck {
		return false
	}
	// A command that gets stuck on the way is work done, too.
	_ = w.completeStep(r)
	return true
}

// workOnAnything does the oldest work there is, or else sleeps until the next timer.
func (w *world) workOnAnything() bool {
	wake, hasTimer := w.nextWake()
	if w.mediator != nil && (w.unpolled || hasTimer && wake <= w.recorder.Now) {
		w.poll()
		return true
	}
	for w.newsRead < len(w.news) {
		n := w.news[w.newsRead]
		w.newsRead++
		if n.kind == messageSent && n.request.lane.head != nil {
			w.deliver(n.request.lane.pop())
			return true
		}
		if n.kind != messageSent && w.runCommand(n.request) {
			return true
		}
	}
	w.forgetNews()
	if hasTimer {
		w.waitUntil(wake)
	}
	return hasTimer
}

func (w *world) forgetNews() { w.news, w.newsRead = w.news[:0], 0 }

func (w *world) settle() {
	for w.workOnAnything() {
	}
}

func (w *world) finish(r *request) error {
	if r.state != pending && r.state != ended {
		return errNotPending
	}
	for r.state == pending && (w.work(r) || w.workOnAnything()) {
	}
	return nil
}

// finale lets what is left play out, and reads back what the device holds.
func (w *world) finale() {
	for settled := false; !settled && !w.over; {
		w.guard(func() {
			w.settle()
			settled = true
		})
	}
	w.quiet = true
	w.mend()
	if w.over {
		return
	}
	w.guard(func() {
		if w.stopped || w.controllerFailed {
			w.restart()
		}
	})
	w.ensureUp()
	if !w.over {
		w.guard(w.audit)
	}
	if !w.over {
		w.compareMemory()
		w.log.readBack()
		w.recorder.Add(&trace.End{})
	}
}
