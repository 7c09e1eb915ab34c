package sim

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// The trace and the recording keep every message, and the mediator's budgets start afresh at
// each change. So a foreign driver that keeps the device busy could fill any machine's memory.

const (
	maxWastedMessages = 500_000
	maxWastedBytes    = 64 << 20
	// messagesPerWake lets a driver look at every request whenever a command ends, lose a race, and look again.
	messagesPerWake = 4
)

// waste is what a run's foreign drivers have sent, less what its requests and commands account for.
type waste struct {
	messages int
	// bytes are the side bytes of proposals, and the pages of observations.
	bytes int
}

// excess returns the cause for which a driver is detached, or "".
func (w *waste) excess() string {
	switch {
	case w.messages > maxWastedMessages:
		return fmt.Sprintf("over %d messages that led to no command", maxWastedMessages)
	case w.bytes > maxWastedBytes:
		return fmt.Sprintf("over %d MiB of side bytes and observed pages that led to no command", maxWastedBytes>>20)
	}
	return ""
}

// credit allows for a request that a foreign driver is given.
func (g *guest) credit(e *driver.Dispatch) {
	if g.isForeign && e.Op.MovesData() {
		g.world.waste.bytes -= int(e.Blocks) * g.hello.BlockBytes
	}
}

// charge leaves out what a move sent, which is no fault of the driver's.
func (m *message) charge(messages, bytes int) {
	if w := &m.from.world.waste; m.from.isForeign && m.move == 0 {
		w.messages, w.bytes = w.messages+messages, w.bytes+bytes
	}
}

func (m *message) chargeObservation(r *request, seen *driver.Observation) {
	r.observedBytes = nvme.PRPBytes * len(seen.Pages)
	m.charge(0, r.observedBytes)
}

// refundCommand takes back an accepted proposal and its observation, and allows for the looks that the command's end invites.
func (m *message) refundCommand(sideBytes int) {
	m.charge(-messagesPerWake*len(m.from.world.pending), -sideBytes-m.subject.observedBytes)
}
