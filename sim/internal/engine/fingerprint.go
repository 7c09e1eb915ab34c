package engine

import "github.com/doorbell/doorbell/sim/internal/fingerprint"

// PrintLasting prints the state that would outlive a crash, but for the contents of the device. The
// model is not walked, since its pools keep memory from earlier runs. It is deterministic, so the
// caller prints what was done to it instead.
func (v View) PrintLasting(p *fingerprint.Printer) {
	e := v.e
	for _, c := range e.commands {
		p.Numbers(uint64(c.request.id()), uint64(c.stage), fingerprint.Bit(c.stuck))
	}
	p.Bytes(e.log.file.Bytes())
	p.Numbers(uint64(e.log.file.UnsyncedBytes()), fingerprint.Bit(e.over))
}

// PrintRunning prints the state that dies with the mediator. marked gives one more bit of each message.
func (v View) PrintRunning(p *fingerprint.Printer, marked func(serial int) bool) {
	e := v.e
	if len(e.pending) > 0 || e.drivers.InTransit() > 0 {
		p.Overheard(int(v.HighestRequest()))
	}
	p.Numbers(fingerprint.Bit(e.unpolled), fingerprint.Bit(e.stopped))
	for _, r := range e.requests.client.byID {
		if r == nil {
			continue
		}
		for m := r.drivers.Messages.First(); m != nil; m = m.Next() {
			p.Numbers(uint64(m.From.ID), fingerprint.Bit(m.IsPropose), uint64(m.Move), fingerprint.Bit(marked(m.Serial)))
			p.Walk(&m.Proposal)
		}
	}
	e.drivers.Print(p)
	p.Walk(&e.log.Log)
	p.Walk(&e.mediator)
}
