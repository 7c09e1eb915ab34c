package gate

import (
	"hash/crc32"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/gate/internal/probe"
)

// hasMemory is a wasm driver.
type hasMemory interface{ Memory() []byte }

// twin is an instance of the instrumented module, which gets every event after the real driver has. Only the real
// one talks to the mediator, so tracing can neither cause a failure nor hide one. A twin that fails, or
// answers otherwise than the real driver, is dropped.
type twin struct {
	module *probe.Module
	// driver is nil once it has been dropped.
	driver confine.Driver
	// real sums the real driver's answers, and own the twin's.
	real, own answerSum
	records   []probe.Record
}

// answerSum is a sender that keeps a checksum of the messages, and passes them on if it has somewhere to.
type answerSum struct {
	out driver.Sender
	sum uint64
}

func (a *answerSum) Observe(id driver.RequestID) {
	if a.sum = 31*a.sum + uint64(id); a.out != nil {
		a.out.Observe(id)
	}
}

func (a *answerSum) Propose(p *driver.Proposal) {
	if a.sum = 31*a.sum + uint64(p.Request) + uint64(crc32.ChecksumIEEE(p.Command[:])); a.out != nil {
		a.out.Propose(p)
	}
}

func (t *twin) isAlive() bool { return t != nil && t.driver != nil }

// follow returns what the driver compared while it handled an event. That is good until the next call.
func (t *twin) follow(event driver.Event) []probe.Record {
	if !t.handle(event) || t.own.sum != t.real.sum {
		t.close()
		return nil
	}
	t.records = t.module.Drain(t.records[:0], t.driver.(hasMemory).Memory())
	return t.records
}

func (t *twin) handle(event driver.Event) (survived bool) {
	defer func() { survived = recover() == nil }()
	t.driver.Handle(event, &t.own)
	return
}

// weigh returns the live bytes of a Go driver's heap, or 0 if it cannot tell.
func (t *twin) weigh() int64 {
	if !t.isAlive() || !t.module.Weighs {
		return 0
	}
	probe.AskWeight(t.driver.(hasMemory).Memory())
	if !t.handle(new(driver.Tick)) {
		t.close()
		return 0
	}
	t.own.sum = t.real.sum // it has only repeated its last answer
	return probe.Weight(t.driver.(hasMemory).Memory())
}

func (t *twin) close() {
	if t.isAlive() {
		_ = t.driver.Close() // a wasm driver's cannot fail
		t.driver = nil
	}
}
