package history

import (
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// standInFor begins a history that was cut, at the time when the driver got its first request. So the driver is as old at the incident.
func (w *stepWriter) standInFor(p *past, count int) {
	if count > 0 {
		w.resumeAt(&p.first)
		w.comment("These stand in for the requests that were cut.")
		w.standIns(count)
		w.comment("The history goes on from here.")
	}
}

// catchUp follows such a history.
func (w *stepWriter) catchUp(count int) {
	if count > 0 {
		w.settle()
		w.comment("These make up for the requests that were cut, and had been observed more than once.")
		w.standIns(count)
	}
}

func (w *stepWriter) standIns(count int) {
	for i := range count {
		if w.submit(w.smallRequest(), ""); w.pending == maxCheckedPending || i == count-1 {
			w.settle()
		}
	}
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
