package history

import (
	"math/bits"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// encore ends a scenario with its subject once more, in a state that the history alone may not give: with the same
// slots taken, which may have been by another driver, or as it was handed over. With no subject it makes a small
// request, since the gate starts a driver only for one, and passes none that sent no command. It returns any driver lines.
func (w *stepWriter) encore() (drivers string) {
	w.text = append(w.text, "settle\n"...)
	w.exact, w.pending = true, 0
	subject := w.requests[w.subject]
	if subject == nil {
		w.submit(w.smallRequest(), "")
		return ""
	}
	again := *subject
	if again.inheritedCommand || again.inheritedBlocks {
		return w.handOver(&again)
	}
	w.text = append(w.text, "\n# The request again, with the slots taken that were so when it was last observed.\n"...)
	w.takeSlotsBut(again.freeSlots)
	w.submit(&again, "")
	w.finish(&again)
	return ""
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
	w.text = append(w.text, "\n# The request again, as another driver had left it.\n"...)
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

// smallRequest returns one that the specification defines and that is in no other's way, if there is such.
func (w *stepWriter) smallRequest() *request {
	d := entry{kind: dispatched, op: driver.Flush, request: driver.RequestID(w.names + 1)}
	if d.request == w.subject {
		d.request += 1 << 32
	}
	for _, choice := range []struct {
		operation spec.Operation
		op        driver.Op
	}{{spec.Flush, driver.Flush}, {spec.Read, driver.Read}, {spec.Write, driver.Write}, {spec.WriteZeroes, driver.WriteZeroes}, {spec.Discard, driver.Discard}} {
		if w.settings.spec.Defines(choice.operation, false) {
			d.op = choice.op
			break
		}
	}
	if d.op != driver.Flush {
		d.place, d.amount = uint64(w.names)%uint64(w.settings.Capacity), 1
	}
	return &request{dispatch: d}
}
