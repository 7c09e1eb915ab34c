// Package client is the simulated user of the mediator. It turns a step into a call to Submit,
// lends the call a buffer, and inspects that buffer when the reply comes. It also remembers which
// blocks a run has addressed, for the read-back. The engine decides when any of this happens.
package client

import (
	"bytes"
	"cmp"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/payload"
	"github.com/doorbell/doorbell/sim/internal/tracebuf"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// State is how far a request has come.
type State uint8

const (
	Unsubmitted State = iota
	Pending
	Ended
	Refused
	LostInCrash
)

// Request is what the client knows of one request.
type Request struct {
	State State
	// Submit and Result are its events in the trace. Each is nil until it has happened.
	Submit *trace.Submit
	Result *trace.Result
	// Data is the user's own memory, in a session. Without it, a write holds stamps.
	Data   []byte
	buffer *payload.Buffer
}

// Client holds the buffers of a run. The zero Client is ready for Begin.
type Client struct {
	recorder *tracebuf.Recorder
	stamper  payload.Stamper
	buffers  payload.Pool
	// withheld are the buffers of requests that are over, which the device may still reach.
	withheld []*payload.Buffer
	runs     []trace.Run
}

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

// Op is the operation that a driver is told for a verb that submits a request.
func Op(verb scenario.Verb) driver.Op { return driverOps[traceOps[verb]] }

// DriverOp is the same for an operation of the trace.
func DriverOp(op trace.Op) driver.Op { return driverOps[op] }

// SubmitOf returns what a step asks for, without the fields that its verb does not have.
func SubmitOf(step *scenario.Step) trace.Submit {
	asked := trace.Submit{Request: trace.RequestID(step.Request), Op: traceOps[step.Verb], ID: step.ID}
	if asked.Op != trace.Flush {
		asked.LBA, asked.Blocks = trace.LBA(step.LBA), trace.Blocks(step.Blocks)
	}
	asked.Durable = step.Durable && (asked.Op == trace.Write || asked.Op == trace.WriteZeroes)
	if Op(step.Verb).MovesData() {
		asked.OffsetBytes = step.OffsetBytes
	}
	return asked
}

// Begin starts a run, in which the stamper makes the blocks to be written.
func (c *Client) Begin(recorder *tracebuf.Recorder, stamper payload.Stamper) {
	c.recorder, c.stamper = recorder, stamper
}

// LentBytes is the memory of all the buffers that are not free.
func (c *Client) LentBytes() int { return c.buffers.LentBytes() }

// Layout is how a buffer is mapped, as a step's fields of the same names say. The zero Layout is one part, anywhere.
type Layout struct {
	Scatter bool
	Split   int
	Address device.IOVA
}

// Open makes the request pending. It returns the call to make, and the pages of its buffer, if it has one.
func (c *Client) Open(r *Request, asked trace.Submit, layout Layout) (call mediator.Request, pages []byte) {
	r.Submit, r.State = c.recorder.Submits.Keep(asked), Pending
	call = mediator.Request{
		ID: driver.RequestID(cmp.Or(asked.ID, uint64(asked.Request))), Op: driverOps[asked.Op],
		LBA: nvme.LBA(asked.LBA), Blocks: nvme.Blocks(asked.Blocks), Durable: asked.Durable,
	}
	if !call.Op.MovesData() {
		return call, nil
	}
	r.buffer = c.buffers.Get(asked.OffsetBytes, int(asked.Blocks)*c.stamper.BlockBytes, layout.Scatter)
	if layout.Split > 0 {
		r.buffer.Split(layout.Split, layout.Scatter)
	}
	switch {
	case asked.Op == trace.Read:
		r.buffer.Blank()
	case r.Data != nil:
		copy(r.buffer.Data, r.Data)
	default:
		c.stamper.Stamp(r.buffer.Data, asked.Request, asked.LBA)
	}
	call.Buffer = mediator.Buffer{Segments: r.buffer.Segments, OffsetBytes: asked.OffsetBytes}
	return call, r.buffer.Pages()
}

// Receive turns a reply into its event. If the request is pending, the event also says what its buffer holds.
func (c *Client) Receive(r *Request, reply mediator.Result) *trace.Result {
	result := c.recorder.Results.Keep(trace.Result{
		Request: trace.RequestID(reply.Request), Done: trace.Blocks(reply.Done), Withheld: reply.Withheld,
	})
	if int(reply.Outcome) < len(traceOutcomes) {
		result.Outcome = traceOutcomes[reply.Outcome]
	}
	if r.State == Pending {
		if r.Result = result; r.buffer != nil {
			c.inspectBuffer(r)
		}
	}
	return result
}

func (c *Client) inspectBuffer(r *Request) {
	asked, result := r.Submit, r.Result
	switch {
	case asked.Op == trace.Write:
		if !c.stillHoldsItsData(r) {
			result.Damage = "the data to be written"
		}
	case r.Data != nil:
		copy(r.Data, r.buffer.Data)
	default:
		c.runs = c.stamper.AppendRuns(c.runs[:0], r.buffer.Data[:int(min(result.Done, asked.Blocks))*c.stamper.BlockBytes])
		result.Data = c.recorder.Runs.KeepAll(c.runs)
	}
	if asked.Op == trace.Read && result.Outcome == trace.NotStarted && !r.buffer.IsBlank() {
		result.Damage = "the buffer of a read that never started"
	}
	if !r.buffer.CanariesAreWhole() {
		result.Damage = "the canaries around the data"
	}
}

func (c *Client) stillHoldsItsData(write *Request) bool {
	if write.Data != nil {
		return bytes.Equal(write.buffer.Data, write.Data)
	}
	asked := write.Submit
	c.runs = c.stamper.AppendRuns(c.runs[:0], write.buffer.Data)
	return c.runs[0] == trace.Run{Blocks: asked.Blocks, Content: trace.Stamp, Writer: asked.Request, LBA: asked.LBA}
}

// Close ends a pending request. A buffer that the device may still reach is withheld until Reclaim.
func (c *Client) Close(r *Request, state State, withhold bool) {
	switch {
	case r.buffer == nil:
	case withhold:
		c.withheld = append(c.withheld, r.buffer)
	default:
		c.buffers.Put(r.buffer)
	}
	r.State, r.buffer = state, nil
}

// Reclaim frees the withheld buffers. Call it when the device can reach none of them.
func (c *Client) Reclaim() {
	for _, buffer := range c.withheld {
		c.buffers.Put(buffer)
	}
	c.withheld = nil
}
