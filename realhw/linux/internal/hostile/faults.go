package hostile

import (
	"slices"

	"github.com/doorbell/doorbell/device/model"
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

// An error strikes one command in so many.
const errorOdds = 40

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
	d.stalled, d.hasFailed, d.quiet = nil, false, d.source.Between(d.config.QuietCommands, 2*d.config.QuietCommands)
}

// nextStall returns the stall that strikes a command which is about to execute, or "".
func (d *Device) nextStall(c *command) Fault {
	if d.quiet--; d.quiet > 0 || d.stalled != nil || len(d.toCome) == 0 || d.isHeld || isExpendable(&c.Command) {
		return ""
	}
	d.current, d.toCome, d.stalled = d.toCome[0], d.toCome[1:], c
	d.Struck[d.current]++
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

func (d *Device) addError(how *model.Execution, command *nvme.Command) {
	opcode, mediaError := command.Opcode(), nvme.StatusWriteFault
	if opcode == nvme.OpRead {
		mediaError = nvme.StatusUnrecoveredRead
	}
	movesData := opcode == nvme.OpRead || opcode == nvme.OpWrite
	switch {
	case isExpendable(command):
	case d.has(Error) && d.source.OneIn(errorOdds):
		how.Status = choice.Pick(&d.source, mediaError, mediaError, nvme.StatusInternal, nvme.StatusNotReady, nvme.StatusInterrupted)
		how.Pattern = d.pattern()
		d.Struck[Error]++
	case d.has(FinalError) && movesData && command.LBA() >= d.config.FinalErrorsFrom && d.source.OneIn(errorOdds):
		how.Status, how.DoNotRetry, how.Pattern = mediaError, true, d.pattern()
		d.Struck[FinalError]++
	}
}
