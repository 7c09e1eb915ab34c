package engine

import (
	"time"

	"github.com/doorbell/doorbell/sim/internal/fault"
)

// stallAt lets time pass inside a call of the mediator's, if that fault is due at the site. The device goes on meanwhile.
// The argument's last two bits pick for how long, and the rest count the chances that it lets by.
func (e *Engine) stallAt(site fault.Site) {
	armed := &e.atSites[site]
	if armed.Fault == nil || e.quiet || e.mediator == nil {
		return
	}
	s := &e.settings
	lengths := [...]time.Duration{s.CommandTimeout, s.TokenLifetime, s.Deadline, s.CommandTimeout / 2}
	if armed.Argument >= uint64(len(lengths)) {
		armed.Argument -= uint64(len(lengths))
		return
	}
	e.recorder.Now += lengths[armed.Argument]
	e.failsAt(site)
	e.finishCommands()
}

// finishCommands has the device execute and post all that it can.
func (e *Engine) finishCommands() {
	for i := len(e.commands) - 1; i >= 0; i-- {
		c := &e.commands[i]
		if c.stage == Fetched && !c.stuck {
			e.execute(c)
		}
		if !c.stuck {
			e.post(c)
		}
	}
}
