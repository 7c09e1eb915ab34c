package hostile

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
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

const (
	// restCommands lie between the end of one stall and the next.
	restCommands = 20
	// recoveryCommands is more than a driver sends again after a reset. Linux shows the end of its recovery
	// sooner, with an Asynchronous Event Request.
	recoveryCommands = 2000
)

// stalls plans the faults that end only when the driver's timeout does. Each costs seconds, so each strikes once.
// They are kept apart, because Linux gives a controller up for good if a command times out while it recovers.
type stalls struct {
	toCome []Fault
	// The next waits until both have counted down, by one for each command.
	gap, recovery int
	// stalled is the command of the one that is under way, which is current.
	stalled   *command
	current   Fault
	hasFailed bool
}

func (d *Device) planStalls() {
	for _, fault := range []Fault{Hang, LateCompletion, LoseCompletion, Fatal} {
		if d.has(fault) {
			d.toCome = append(d.toCome, fault)
		}
	}
	choice.Shuffle(&d.source, d.toCome)
	d.drawGap()
}

func (d *Device) has(fault Fault) bool { return slices.Contains(d.config.Faults, fault) }

func (d *Device) drawGap() { d.gap = d.source.Between(d.config.GapCommands, 2*d.config.GapCommands) }

func (d *Device) endStall() { d.stalled, d.hasFailed, d.gap = nil, false, max(d.gap, restCommands) }

// nextStall returns the stall that strikes a command which is about to execute, or "".
func (d *Device) nextStall(c *command) Fault {
	d.gap, d.recovery = d.gap-1, d.recovery-1
	if d.gap > 0 || d.recovery > 0 || d.stalled != nil || len(d.toCome) == 0 || d.isHeld || isExpendable(&c.Command) {
		return ""
	}
	d.current, d.toCome, d.stalled = d.toCome[0], d.toCome[1:], c
	d.Struck[d.current]++
	d.drawGap()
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
