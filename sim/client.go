package sim

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

var (
	traceOps = [...]trace.Op{
		scenario.Read: trace.Read, scenario.Write: trace.Write, scenario.Flush: trace.Flush,
		scenario.WriteZeroes: trace.WriteZeroes, scenario.Discard: trace.Discard,
	}
	driverOps = [...]driver.Op{
		trace.Read: driver.Read, trace.Write: driver.Write, trace.Flush: driver.Flush,
		trace.WriteZeroes: driver.WriteZeroes, trace.Discard: driver.Discard,
	}
	traceOutcomes = [...]trace.Outcome{
		mediator.OK: trace.OK, mediator.NotStarted: trace.NotStarted, mediator.Short: trace.Short, mediator.Failed: trace.Failed,
	}
)

func (w *world) submitStep(r *request, step *scenario.Step) error {
	if w.buffers.LentBytes()+w.bufferBytes(step) > maxPendingBytes {
		return errTooMuchPending
	}
	owner := w.guests[0]
	if step.Driver != 0 {
		owner = w.guest(step.Driver)
	}
	asked := trace.Submit{Request: r.id, Op: traceOps[step.Verb]}
	if asked.Op != trace.Flush {
		asked.LBA, asked.Blocks = trace.LBA(step.LBA), trace.Blocks(step.Blocks)
	}
	asked.Durable = step.Durable && (asked.Op == trace.Write || asked.Op == trace.WriteZeroes)
	if driverOps[asked.Op].MovesData() {
		asked.OffsetBytes = step.OffsetBytes
	}
	w.coverage.Requests++
	w.coverRequest(&asked, step.Scatter)
	w.address(asked.LBA, asked.Blocks, driverOps[asked.Op].MovesData())
	w.submit(r, asked, step.Scatter, owner.heir())
	return nil
}

func (w *world) submit(r *request, asked trace.Submit, scatter bool, owner *guest) {
	w.renewSteps()
	r.submit, r.state, r.firstOwner = w.recorder.Submits.Keep(asked), pending, owner
	w.pending = append(w.pending, r)
	call := mediator.Request{
		ID: driver.RequestID(r.id), Op: driverOps[asked.Op],
		LBA: nvme.LBA(asked.LBA), Blocks: nvme.Blocks(asked.Blocks), Durable: asked.Durable,
	}
	if call.Op.MovesData() {
		r.buffer = w.buffers.Get(asked.OffsetBytes, int(asked.Blocks)*w.geometry.BlockBytes, scatter)
		switch {
		case asked.Op == trace.Read:
			r.buffer.Blank()
		case r.data != nil:
			copy(r.buffer.Data, r.data)
		default:
			w.stamper.Stamp(r.buffer.Data, r.id, asked.LBA)
		}
		call.Buffer = mediator.Buffer{Segments: r.buffer.Segments, OffsetBytes: asked.OffsetBytes}
		w.tap.Lend(r.id, r.buffer.Pages())
	}
	w.recorder.Add(r.submit)
	w.pass(pointBetween)

	w.spoil(r, &call)
	err := w.mediator.Submit(call, owner.port)
	w.tap.Lend(0, nil)
	if err != nil {
		w.noteStop(w.mediator.Err())
		w.noteError(err)
		full := errors.Is(err, mediator.ErrFull)
		w.recorder.Add(&trace.Refusal{Request: r.id, Full: full, Cause: err.Error()})
		w.coverage.reachIf(full, pathBackPressure)
		w.close(r, refused, w.mishaps.unmapFailed)
	}
	w.drain()
}

// collect takes the mediator's replies, and looks at their buffers.
func (w *world) collect() {
	for reply, ok := w.mediator.Collect(); ok; reply, ok = w.mediator.Collect() {
		w.pass(pointBeforeReply)
		result := w.recorder.Results.Keep(trace.Result{
			Request: trace.RequestID(reply.Request), Done: trace.Blocks(reply.Done), Withheld: reply.Withheld,
		})
		if int(reply.Outcome) < len(traceOutcomes) {
			result.Outcome = traceOutcomes[reply.Outcome]
		}
		if r := w.requests.labelled(reply.Request); r.state == pending {
			r.result, r.outcome = result, reply.Outcome
			w.inspectBuffer(r)
			w.coverResult(r)
			// A mediator that replies too early must not get the memory reused under the device.
			w.close(r, ended, reply.Withheld || w.commandOf(r) != nil)
		}
		w.recorder.Add(result)
		w.pass(pointBetween)
	}
}

func (w *world) inspectBuffer(r *request) {
	if r.buffer == nil {
		return
	}
	asked, result := r.submit, r.result
	if r.data != nil {
		r.returnData()
	} else if asked.Op == trace.Write {
		w.runs = w.stamper.AppendRuns(w.runs[:0], r.buffer.Data)
		if w.runs[0] != (trace.Run{Blocks: asked.Blocks, Content: trace.Stamp, Writer: r.id, LBA: asked.LBA}) {
			result.Damage = "the data to be written"
		}
	} else {
		w.runs = w.stamper.AppendRuns(w.runs[:0], r.buffer.Data[:int(min(result.Done, asked.Blocks))*w.geometry.BlockBytes])
		result.Data = w.recorder.Runs.KeepAll(w.runs)
	}
	if asked.Op == trace.Read && result.Outcome == trace.NotStarted && !r.buffer.IsBlank() {
		result.Damage = "the buffer of a read that never started"
	}
	if !r.buffer.CanariesAreWhole() {
		result.Damage = "the canaries around the data"
	}
}

// close takes a request off the pending list.
func (w *world) close(r *request, state requestState, stillLent bool) {
	r.state = state
	w.renewSteps()
	i := slices.Index(w.pending, r)
	w.pending = slices.Delete(w.pending, i, i+1)
	switch {
	case r.buffer == nil:
	case stillLent:
		w.lent = append(w.lent, r.buffer)
	default:
		w.buffers.Put(r.buffer)
	}
	r.buffer = nil
}

// returnBuffers is for when the device can reach none of those that were left lent.
func (w *world) returnBuffers() {
	for _, buffer := range w.lent {
		w.buffers.Put(buffer)
	}
	w.lent = nil
}
