package hostile

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// Fault has the values of linux.Fault, which documents them. A power cut is the caller's to time.
type Fault string

const (
	Error          Fault = "error"
	FinalError     Fault = "final-error"
	Hang           Fault = "hang"
	LateCompletion Fault = "late-completion"
	LoseCompletion Fault = "lose-completion"
	Fatal          Fault = "fatal"
)

// stalls plans the faults that end only when the driver's timeout does. Each costs seconds, so each strikes once.
// They are kept apart, because Linux gives a controller up for good if a command times out while it recovers.
type stalls struct {
	toCome []Fault
	// quiet counts down the commands before the next.
	quiet int
	// stalled is the command of the one that is under way, which is current.
	stalled   *command
	current   Fault
	hasFailed bool
	// mostInFlight is since that one struck.
	mostInFlight int
}

func (d *Device) planStalls() {
	for _, fault := range []Fault{Hang, LateCompletion, LoseCompletion, Fatal} {
		if d.has(fault) {
			d.toCome = append(d.toCome, fault)
		}
	}
	shuffle(&d.source, d.toCome)
	d.endStall()
}

func (d *Device) has(fault Fault) bool { return slices.Contains(d.config.Faults, fault) }

func (d *Device) endStall() {
	// The driver may now send again all that it had in flight, and twice as much from its scheduler.
	d.quiet = d.source.Between(d.config.QuietCommands, 2*d.config.QuietCommands) + 3*d.mostInFlight
	d.stalled, d.hasFailed = nil, false
}

// nextStall returns the stall that strikes a command which is about to execute, or "".
func (d *Device) nextStall(c *command) Fault {
	if d.quiet--; d.quiet > 0 || d.stalled != nil || len(d.toCome) == 0 || d.isHeld || isExpendable(&c.Command) {
		return ""
	}
	d.current, d.toCome, d.stalled = d.toCome[0], d.toCome[1:], c
	d.Struck[d.current]++
	d.mostInFlight = len(d.commands)
	return d.current
}

// takeStallBack has a stall strike again that a power cut ends before the driver has dealt with it.
func (d *Device) takeStallBack() {
	if d.stalled != nil {
		d.Struck[d.current]--
		d.toCome = append(d.toCome, d.current)
	}
}

// isExpendable reports Limited Retry. Linux sets that on a read ahead, which it does not send again.
func isExpendable(command *nvme.Command) bool {
	return command.Opcode() == nvme.OpRead && command.Dword(12)>>31 != 0
}
