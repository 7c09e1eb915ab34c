package sim

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// The trace and the recording keep every message, and the mediator's budgets start afresh at
// each change. So a foreign driver that keeps the device busy could fill any machine's memory.

const (
	maxWasteBytes = 64 << 20
	// messageBytes is what a message counts for, besides its side bytes or its answer's pages.
	messageBytes = 128
	// requestBytes is what each request adds to the limit, besides the size of its buffer.
	requestBytes = 1 << 10
)

// waste weighs a run's foreign messages that led to no command, less what its requests have added to the limit.
type waste struct{ bytes int }

func (w *waste) excessive() bool { return w.bytes > maxWasteBytes }

// credit raises the limit for a request that a foreign driver is given.
func (g *guest) credit(e *driver.Dispatch) {
	if !g.isForeign {
		return
	}
	if g.world.waste.bytes -= requestBytes; e.Op.MovesData() {
		g.world.waste.bytes -= int(e.Blocks) * g.hello.BlockBytes
	}
}

// charge leaves out what a move sent, which is no fault of the driver's.
func (m *message) charge(bytes int) {
	if m.from.isForeign && m.move == 0 {
		m.from.world.waste.bytes += bytes
	}
}

func (m *message) chargeObservation(r *request, seen *driver.Observation) {
	r.observedBytes = nvme.PRPBytes * len(seen.Pages)
	m.charge(r.observedBytes)
}

// refundCommand takes back an accepted proposal, and the observation that it came from.
func (m *message) refundCommand(sideBytes int) {
	m.charge(-2*messageBytes - sideBytes - m.subject.observedBytes)
}
