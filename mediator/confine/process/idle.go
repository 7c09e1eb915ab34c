//go:build linux && (amd64 || arm64)

package process

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// idleInterval is how often a driver that has no event is looked at.
const idleInterval = 100 * time.Millisecond

// monitorIdle watches the drivers between their events, until the program is closed.
func (p *program) monitorIdle() {
	ticker := time.NewTicker(idleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.closed:
			return
		case <-ticker.C:
		}
		p.mutex.Lock()
		live := slices.Collect(maps.Keys(p.live))
		p.mutex.Unlock()
		for _, d := range live {
			d.checkIfIdle()
		}
	}
}

// checkIfIdle leaves a driver that has an event to its caller, who is watching.
func (d *instance) checkIfIdle() {
	if !d.mutex.TryLock() {
		return
	}
	defer d.mutex.Unlock()
	if d.failure != nil || time.Since(d.monitor.checked) < idleInterval {
		return
	}
	// A look pays as an event does, or a runtime's housekeeping would add up over a quiet day.
	d.monitor.nextEvent()
	err := d.monitor.measure()
	listener := []unix.PollFd{{Fd: int32(d.listener), Events: unix.POLLIN}}
	if _, _ = poll(listener, 0); err == nil && listener[0].Revents&unix.POLLIN != 0 {
		err = answerHeld(d.listener, d.supervisor.decide)
	}
	if err != nil {
		d.fail(err)
	}
}
