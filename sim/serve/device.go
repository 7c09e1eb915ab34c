package serve

import (
	"crypto/sha256"
	"errors"
	"slices"
	"syscall"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// These bound a window's trace, even if a driver cuts every request into single blocks.
const (
	maxWindowCalls = 32
	maxWindowBytes = 4 << 20
	// A longer request of a client becomes several calls. So does one with no data, past
	// maxEmptyBlocks or past what one command holds.
	maxCallBytes   = 1 << 20
	maxEmptyBlocks = 1 << 16
)

var verbs = map[nbd.Command]scenario.Verb{
	nbd.Read: scenario.Read, nbd.Write: scenario.Write, nbd.Flush: scenario.Flush, nbd.Trim: scenario.Discard, nbd.Zero: scenario.WriteZeroes,
}

var errNotDone = errors.New("the request did not end ok")

// device turns the clients' requests into the windows of a session.
type device struct {
	Config
	session  *sim.Session
	geometry scenario.Device
	// first is the LBA of the export's first block.
	first      uint64
	movePicker movePicker

	// The window that is being gathered, and where each call's failure goes.
	calls       []sim.Call
	errs        []*error
	windowBytes uint64

	// The summary so far, and the running state from which it is finished.
	summary      *Summary
	coverage     *sim.Coverage
	digest       [sha256.Size]byte
	writtenBytes uint64
	// acknowledgedDurable says that some durable request or flush was acknowledged.
	acknowledgedDurable bool
	// partlyChecked says that the checks were inconclusive on some window.
	partlyChecked bool
}

func (d *device) do(requests []nbd.Request) {
	for i := range requests {
		r := &requests[i]
		if r.Err = d.chargeWrite(r); r.Err != nil {
			continue
		}
		d.split(r, servingDriver)
		// NVMe has no FUA for a discard.
		if r.Command == nbd.Trim && r.Durable {
			d.runWindow()
			d.add(sim.Call{Step: scenario.Step{Verb: scenario.Flush, Driver: servingDriver}}, &r.Err)
		}
	}
	d.runWindow()
	for i := range requests {
		d.count(&requests[i])
	}
}

// chargeWrite counts a write against MaxWrittenBytes, and refuses it if that would be passed.
func (d *device) chargeWrite(r *nbd.Request) error {
	if d.MaxWrittenBytes == 0 || r.Command != nbd.Write && r.Command != nbd.Zero {
		return nil
	}
	if uint64(r.Length) > d.MaxWrittenBytes-d.writtenBytes {
		d.inconclusive("the cap on bytes written was reached, and writes past it were refused")
		return syscall.ENOSPC
	}
	d.writtenBytes += uint64(r.Length)
	return nil
}

func (d *device) split(r *nbd.Request, by scenario.DriverID) {
	step := scenario.Step{Verb: verbs[r.Command], Driver: by, Durable: r.Durable && r.Command != nbd.Trim}
	if r.Command == nbd.Flush {
		d.add(sim.Call{Step: step}, &r.Err)
		return
	}
	blockBytes := uint64(d.geometry.BlockBytes)
	most := maxCallBytes / blockBytes
	if r.Data == nil {
		most = max(most, min(d.geometry.Limit(step.Verb), maxEmptyBlocks))
	}
	for done, blocks := uint64(0), uint64(r.Length)/blockBytes; done < blocks; done += step.Blocks {
		step.LBA, step.Blocks = d.first+uint64(r.Offset)/blockBytes+done, min(blocks-done, most)
		call := sim.Call{Step: step}
		if r.Data != nil {
			call.Data = r.Data[done*blockBytes:][:step.Blocks*blockBytes]
		}
		d.add(call, &r.Err)
	}
}

// add puts a call in the current window. If that is full, or has a call that overlaps this one and
// they are not both reads, the window is run first. So a read has only one right answer for each
// block, and a hash can stand for it.
func (d *device) add(call sim.Call, err *error) {
	step := &call.Step
	conflicts := func(other sim.Call) bool {
		overlap := max(step.LBA, other.Step.LBA) < min(step.LBA+step.Blocks, other.Step.LBA+other.Step.Blocks)
		return overlap && (step.Verb != scenario.Read || other.Step.Verb != scenario.Read)
	}
	weight := min(step.Blocks*uint64(d.geometry.BlockBytes), maxCallBytes)
	if len(d.calls) == maxWindowCalls || d.windowBytes+weight > maxWindowBytes || slices.ContainsFunc(d.calls, conflicts) {
		d.runWindow()
	}
	if step.Driver == servingDriver {
		call.Ambushes = d.movePicker.draw(d.session.Hello(), step)
	}
	d.calls, d.errs, d.windowBytes = append(d.calls, call), append(d.errs, err), d.windowBytes+weight
}

func (d *device) runWindow() {
	if len(d.calls) == 0 {
		return
	}
	if result, err := d.session.Do(d.calls); err != nil {
		d.inconclusive("serving stopped, and later requests failed: %v", err)
	} else {
		d.note(result)
	}
	for i := range d.calls {
		if d.calls[i].Outcome != trace.OK {
			*d.errs[i] = errNotDone
		}
	}
	clear(d.calls)
	d.calls, d.errs, d.windowBytes = d.calls[:0], d.errs[:0], 0
}

// readBack has the reference driver read the blocks in and around all that was changed.
func (d *device) readBack() {
	blockBytes := uint64(d.geometry.BlockBytes)
	var data []byte
	for lba, blocks := range d.session.Touched {
		data = append(data[:0], make([]byte, blocks*blockBytes)...)
		r := nbd.Request{Command: nbd.Read, Offset: int64((lba - d.first) * blockBytes), Length: int64(len(data)), Data: data}
		d.split(&r, readBackDriver)
		if d.runWindow(); r.Err != nil {
			d.inconclusive("the read-back failed at LBA %d", lba)
			return
		}
	}
}
