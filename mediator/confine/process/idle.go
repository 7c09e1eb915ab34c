//go:build linux && (amd64 || arm64)

package process

import (
	"time"

	"golang.org/x/sys/unix"
)

// idleInterval is how often the limits of a driver that has no event are checked.
const idleInterval = 100 * time.Millisecond

// monitorIdle checks the driver between its events, until it has failed or is closed.
func (d *instance) monitorIdle() {
	// The caller of Handle holds the mutex during an event, and monitors the driver itself.
	if d.mutex.TryLock() {
		defer d.mutex.Unlock()
		if d.failure != nil {
			return
		}
		if time.Since(d.monitor.checked) >= idleInterval {
			d.checkIdle()
		}
	}
	time.AfterFunc(idleInterval, d.monitorIdle)
}

func (d *instance) checkIdle() {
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
