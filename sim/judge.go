package sim

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

// Judge checks the trace of a run that happened elsewhere. Of its coverage, only
// the requests, the commands and the rejections can be told from a trace. A command
// that the device failed of its own accord is a violation, as it is in a run on hardware.
func Judge(t *trace.Trace) *Result {
	coverage := new(Coverage)
	refused := func(reason trace.Reason) {
		if int(reason) < len(coverage.counts.Rejections) {
			coverage.counts.Rejections[reason]++
		}
	}
	for _, entry := range t.Entries {
		switch e := entry.Event.(type) {
		case *trace.Submit:
			if !e.Audit {
				coverage.Requests++
			}
		case *trace.Doorbell:
			coverage.Commands++
		case *trace.Verdict:
			refused(e.Reason)
		case *trace.Observe:
			refused(e.Reason)
		}
	}
	report := check.Trace(t, check.Options{})
	// A wrong command may be an illegal one, which a drive is right to fail.
	if failed, found := failedByDrive(t); found && !slices.ContainsFunc(report.Violations, func(v check.Violation) bool { return v.Check == check.Refinement }) {
		report.Violations = append(report.Violations, failed)
	}
	return (&Result{Trace: t, Digest: t.Digest(), Coverage: coverage}).decide(report)
}

// checkCommands is what a run on hardware calls a command that the drive itself failed.
const checkCommands check.Name = "commands"

// failedByDrive finds the first command of a saved trace that failed with no injected fault to explain it.
func failedByDrive(t *trace.Trace) (_ check.Violation, found bool) {
	rungAt, injected := map[trace.CommandID]int{}, 0
	for i, entry := range t.Entries {
		switch e := entry.Event.(type) {
		case *trace.Doorbell:
			rungAt[trace.CommandID((*nvme.Command)(&e.Command).ID())] = i
		case *trace.Fault:
			// A stray or repeated completion can carry any status, and the id of a command that is outstanding.
			if e.Class == trace.CommandFault || e.Class == trace.ControllerFault {
				injected++
			}
		case *trace.Halted, *trace.PowerCut:
			clear(rungAt)
			injected = 0
		case *trace.Completion:
			rung, isOutstanding := rungAt[e.ID]
			if delete(rungAt, e.ID); e.Status == 0 || e.Phantom || !isOutstanding {
				continue
			}
			if injected--; injected < 0 {
				return check.Violation{
					Check: checkCommands, Blame: check.BlameDevice, Entries: []int{rung, i},
					Message: fmt.Sprintf("the drive failed a legal command, with status %v (%#03x)", nvme.Status(e.Status), e.Status),
				}, true
			}
		}
	}
	return check.Violation{}, false
}
