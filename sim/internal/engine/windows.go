package engine

import (
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// A run with Config.Windows has no set end. Its trace is cut into windows, each of which ends with
// no request pending, and only the current window is kept. Request ids may be used again in a later one.

// SetData gives a request that is yet to be submitted the user's own memory to write from or read into.
func (e *Engine) SetData(id scenario.RequestID, data []byte) {
	e.requests.get(trace.RequestID(id)).Data = data
}

// Hello is what the first driver was told of the device.
func (e *Engine) Hello() *driver.Hello { return &e.drivers.All()[0].Hello }

// EndWindow runs until no request is pending, restarts the mediator if it has crashed, and gives the sink the rest of the window.
func (e *Engine) EndWindow() {
	e.settleThroughCrashes()
	if e.ensureUp(); !e.over {
		e.CompareMemory()
		e.recorder.Add(&trace.End{})
	}
	e.flush()
}

// NextWindow forgets the last window. Each driver that was detached in it, or went over a budget, gets a fresh instance.
func (e *Engine) NextWindow() {
	setup, now := e.recorder.Trace.Setup, e.recorder.Now
	e.recorder.Reset()
	e.recorder.Trace.Setup, e.recorder.Now, e.flushed = setup, now, 0
	e.requests.reset()
	e.guard(func() { e.drivers.RenewFailed(e.drain) })
}

// Result returns how a request has ended, and how many of its blocks are done. Until then both are zero.
func (v View) Result(id scenario.RequestID) (trace.Outcome, trace.Blocks) {
	if result := v.request(id).Result; result != nil {
		return result.Outcome, result.Done
	}
	return 0, 0
}

// StopCause returns why a mediator that is up has stopped, or nil.
func (v View) StopCause() error { return v.e.mediator.Err() }
