//go:build linux && (amd64 || arm64)

package process

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// idleInterval is how often the limits of a driver that has no event are checked.
const idleInterval = 100 * time.Millisecond

// monitorIdle checks the drivers between their events, until the program is closed.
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

// checkIfIdle skips a driver that is handling an event, since the caller of Handle monitors that.
func (d *instance) checkIfIdle() {
	if !d.mutex.TryLock() {
		return
	}
	defer d.mutex.Unlock()
	if d.failure != nil || time.Since(d.monitor.checked) < idleInterval {
		return
	}
	// Each check restores as much allowance as an event does. Otherwise the background work
	// of the driver's runtime would use it up over a long idle time.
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
