package sim

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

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
