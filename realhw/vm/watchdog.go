//go:build linux

package vm

import (
	"fmt"
	"os"
	"time"
)

// deadline calls expire unless it is set again, or stopped, in time.
type deadline struct {
	expire func(error)
	timer  *time.Timer
}

// set takes a limit of 0 for none. The complaint is a format for the limit.
func (d *deadline) set(limit time.Duration, complaint string) {
	if d.stop(); limit > 0 {
		d.timer = time.AfterFunc(limit, func() { d.expire(fmt.Errorf(complaint+": %w", limit, os.ErrDeadlineExceeded)) })
	}
}

func (d *deadline) stop() {
	if d.timer != nil {
		d.timer.Stop()
	}
}

// watchdog ends a guest that is stuck.
type watchdog struct {
	commandLimit, silenceLimit time.Duration
	// phase bounds the boot, each command and the exit. silence bounds the time between two frames.
	phase, silence deadline
}

const (
	bootTimeout    = 2 * time.Minute
	defaultTimeout = 10 * time.Minute
	exitTimeout    = 30 * time.Second
)

func startWatchdog(config Config, kill func(error)) *watchdog {
	w := &watchdog{commandLimit: config.Timeout, silenceLimit: config.ProgressTimeout, phase: deadline{expire: kill}, silence: deadline{expire: kill}}
	if w.commandLimit == 0 && w.silenceLimit == 0 {
		w.commandLimit = defaultTimeout
	}
	w.phase.set(bootTimeout, "the boot took over %v")
	return w
}

func (w *watchdog) commandStarted(number int) {
	w.phase.set(w.commandLimit, fmt.Sprintf("command %d took over %%v", number))
}

func (w *watchdog) heard() { w.silence.set(w.silenceLimit, "it made no progress for %v") }

func (w *watchdog) awaitExit() {
	w.silence.stop()
	w.phase.set(exitTimeout, "QEMU's exit took over %v")
}

func (w *watchdog) stop() {
	w.phase.stop()
	w.silence.stop()
}
