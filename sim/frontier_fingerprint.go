package sim

import (
	"slices"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/trace"
)

// Fingerprint is a hash of a state.
type Fingerprint [16]byte

// Future says what a search may still do to a run. A fingerprint leaves out what
// nothing in that future could bring to light.
type Future struct {
	// Time is the most that the clock may advance.
	Time time.Duration
	// Requests and Moves say whether more of them may come. Moves that use an
	// overheard token must take the newest, as argument 0 does.
	Requests, Moves bool
}

// Fingerprint returns two hashes: of the whole state, and of the part of it that
// would outlive a crash. It suits runs with no fault, in which no budget runs out.
func (f *Frontier) Fingerprint(future Future) (whole, lasting Fingerprint) {
	w, p := &f.simulator.world, &f.printer
	f.history.read(w.recorder.Trace.Entries[f.setUpEntries:])
	p.begin(&f.history, w.recorder.Now, future)

	f.printLasting()
	lasting = p.sum()
	p.bytes(lasting[:])
	if w.mediator != nil {
		f.printRunning()
	}
	return p.sum(), lasting
}

// printLasting covers the history, the device and the log. The model is not walked,
// since its pools keep memory from earlier runs: it is deterministic, so what was
// done to it says what it holds.
func (f *Frontier) printLasting() {
	w, p := &f.simulator.world, &f.printer
	walk(p, &f.history.client)
	walk(p, &f.history.device)
	p.bytes(f.executions)
	for _, c := range w.commands {
		p.numbers(uint64(c.request.id), uint64(c.stage), bit(c.stuck))
	}
	p.bytes(w.log.file.Bytes())
	p.numbers(uint64(w.log.file.UnsyncedBytes()), bit(w.over))
	if p.future.Requests {
		f.printOverheard()
	}
}

// printOverheard covers the tokens that a move may yet pick up.
func (f *Frontier) printOverheard() {
	p := &f.printer
	if !p.future.Moves {
		return
	}
	var room [8]*trace.Observe
	newest := room[:0]
	for _, t := range f.history.tokens {
		if t.latest {
			newest = append(newest, t.observe)
		}
	}
	// A move takes the newest of another request. Of two requests, only one is the other.
	if len(newest) == 2 && !p.future.Requests && len(f.simulator.world.requests.client) <= 3 && newest[0].Request > newest[1].Request {
		slices.Reverse(newest)
	}
	for _, o := range newest {
		p.token(driver.Token(o.Token))
		p.numbers(o.FreeSlots, uint64(o.Done))
	}
}

func (f *Frontier) printRunning() {
	w, p := &f.simulator.world, &f.printer
	if len(w.pending) > 0 || w.mail > 0 {
		f.printOverheard()
	}
	p.numbers(bit(w.unpolled), bit(w.stopped))
	for _, r := range w.requests.client {
		for m := r.firstMessage(); m != nil; m = m.next {
			planned := slices.ContainsFunc(f.plans, func(plan plannedProposal) bool { return plan.message == m })
			p.numbers(uint64(m.from.id), bit(m.isPropose), uint64(m.move), bit(planned))
			walk(p, &m.proposal)
		}
	}
	for _, g := range w.guests {
		p.numbers(0, bit(g.detached))
		walk(p, &g.driver)
	}
	// By now every token that anyone holds has been printed.
	for _, g := range w.guests {
		walk(p, &g.port)
	}
	walk(p, &w.log.Log)
	walk(p, &w.mediator)
}

func (r *request) firstMessage() *message {
	if r == nil {
		return nil
	}
	return r.lane.head
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
