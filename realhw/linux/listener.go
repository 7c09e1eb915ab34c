package linux

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux/internal/job"
)

// graceTime is how long the built-in test may go on after a violation, to find what else is wrong.
const graceTime = 20 * time.Second

// listener takes what the guest says during one boot.
type listener struct {
	*run
	endBoot context.CancelCauseFunc
	// isCut says that the device has lost power. Nothing that the guest says then counts.
	isCut bool
	// grace runs from the first violation, and watchdog from the last sign of progress. The
	// rig's own watchdog is not enough, since a driver that is stuck may go on logging.
	grace, watchdog *time.Timer
	idleTicks       int
}

func (l *listener) noteProgress() {
	if l.watchdog == nil {
		l.watchdog = time.AfterFunc(l.ProgressTimeout, func() { l.endBoot(fmt.Errorf("%w for %v", errStuck, l.ProgressTimeout)) })
	}
	l.watchdog.Reset(l.ProgressTimeout)
	l.idleTicks = 0
}

// hasHung reports whether the guest ran for most of the time in which its disk did nothing.
func (l *listener) hasHung() bool { return time.Duration(l.idleTicks)*job.Tick > l.ProgressTimeout/2 }

func (l *listener) stop() {
	for _, timer := range []*time.Timer{l.grace, l.watchdog} {
		if timer != nil {
			timer.Stop()
		}
	}
}

func (l *listener) takeOutput(line string) {
	if l.noteProgress(); !l.isCut {
		fmt.Fprintln(&l.scriptLog, line)
		l.progress("| %s", line)
	}
}

func (l *listener) takeEvent(line string) {
	var event job.Event
	switch err := json.Unmarshal([]byte(line), &event); {
	case l.isCut:
	case err != nil:
		l.endBoot(fmt.Errorf("the guest said %.100q: %w", line, err))
	case event.System != nil:
		l.report.Kernel, l.report.Driver, l.report.Disk = event.System.Release, event.System.Driver, event.System.Disk
		l.driverModule = event.System.Module
	case event.Kernel != nil:
		fmt.Fprintf(&l.kernelLog, "[%10.6f] <%d> %s\n", event.Kernel.At.Seconds(), event.Kernel.Level, event.Kernel.Text)
		l.judgeKernelRecord(*event.Kernel)
	case event.Case != nil:
		l.takeCase(*event.Case)
	case event.FailFlushes:
		l.drive.failFlushes()
	case event.Cut != nil:
		l.cut(event.Cut)
	}
	if l.wasPaused = l.wasPaused || event.WasPaused; event.IsIdle {
		l.idleTicks++
	} else if event.Kernel == nil {
		l.noteProgress()
	}
	if l.grace == nil && l.Script == "" && len(l.report.Violations) > 0 {
		l.grace = time.AfterFunc(graceTime, func() { l.endBoot(errDecided) })
	}
}

func (l *listener) takeCase(c job.Case) {
	listed := Case{Name: c.Name, Status: realhw.Passed, Detail: c.Detail, Output: c.Output}
	if c.IsSkipped {
		listed.Status = realhw.Skipped
	} else if c.Check != "" {
		listed.Status = realhw.Failed
		l.addViolation(c.Check, fmt.Sprintf("%s: %s", c.Name, c.Detail))
	}
	if l.Script != "" {
		listed.Output = lastLines(l.scriptLog.String())
	}
	l.report.Cases = append(l.report.Cases, listed)
	l.progress("%s: %s", c.Name, listed.Status)
}

func (l *listener) cut(expected json.RawMessage) {
	var cut Cut
	if l.drive != nil {
		cut.InFlight = l.drive.cutPower()
	}
	l.isCut, l.plan.Expected, l.report.PowerCuts = true, expected, append(l.report.PowerCuts, cut)
	l.endBoot(errPowerCut)
}
