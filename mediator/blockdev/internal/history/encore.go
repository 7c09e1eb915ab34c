package history

import (
	"math/bits"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

const maxRepeatedVerdicts = 64

// encore follows the history with its subject once more, in a state that the history alone may not give, since another
// driver had a part in it: with the same slots taken and the same races lost, or as it was handed over. With no subject it makes
// a small request, since the gate starts a driver only for one, and passes none that sent no command. It returns any driver lines.
func (w *stepWriter) encore() (drivers string) {
	w.settle()
	w.exact = true
	subject := w.requests[w.subject]
	if subject == nil {
		w.submit(w.smallRequest(), "")
		return ""
	}
	again := *subject
	if again.inheritedCommand || again.inheritedBlocks {
		return w.handOver(&again)
	}
	w.comment("The request again, with the same slots taken and the same races lost.")
	w.takeSlotsBut(again.freeSlots)
	w.submit(&again, "")
	for _, reason := range again.verdicts {
		w.line("observe", again.name)
		switch reason {
		case driver.Accepted:
			w.line("complete", again.name)
			continue
		case driver.Expired:
			w.waitUntil(w.now + w.settings.limits.TokenLifetime)
		case driver.Stale:
			rival := w.rivalOf(&again)
			w.submit(rival, " by=d2")
			w.finish(rival)
			drivers = "driver d1 reference\ndriver d2 reference\n" // the gate puts its driver in both places
		}
		w.line("propose", again.name)
	}
	w.finish(&again)
	return drivers
}

// rivalOf returns a request whose command makes a token of r's stale. For a flush it can only take the slot.
func (w *stepWriter) rivalOf(r *request) *request {
	rival := w.smallRequest()
	if d := &rival.dispatch; r.dispatch.op != driver.Flush && w.settings.spec.Defines(spec.Write, false) {
		d.op, d.place, d.amount = driver.Write, r.dispatch.place, 1
	}
	return rival
}

// takeSlotsBut counts on a driver that takes the lowest free slot.
func (w *stepWriter) takeSlotsBut(free driver.SlotSet) {
	if free == 0 {
		return
	}
	taken := ^uint64(free) & (1<<w.settings.Depth - 1)
	fillers := make([]*request, bits.Len64(taken))
	for slot := range fillers {
		fillers[slot] = w.smallRequest()
		w.submit(fillers[slot], "")
		w.line("propose", fillers[slot].name)
	}
	for slot, filler := range fillers {
		if free.Has(driver.Slot(slot)) {
			w.finish(filler)
		}
	}
}

// handOver has a new instance take the request over, since the gate has no fallback.
func (w *stepWriter) handOver(r *request) (drivers string) {
	w.comment("The request again, as another driver had left it.")
	w.submit(r, " by=d2")
	if r.inheritedCommand {
		w.line("propose", r.name)
	} else {
		w.line("complete", r.name)
	}
	// The gate puts its driver in every place, unless one is named "gated". Then the built-in ones stay.
	predecessor, successor := "reference", "gated"
	if w.settings.hasOwnSpec() {
		successor = predecessor // it may forbid a built-in driver's choices
	} else if r.inheritedBlocks || r.outlivedCommand {
		predecessor = "batcher" // which sets no FUA
	}
	w.text = append(w.text, "replace d2 d3 "+successor+"\n"...)
	w.line("observe", r.name)
	return "driver d1 " + successor + "\ndriver d2 " + predecessor + "\n"
}
