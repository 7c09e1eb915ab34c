package sim

import (
	"math"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// The calls that a careless host might make. Each is right but for one thing.
// A scenario file stores the index, so the order never changes.

// badCall is a write of one block, to be spoiled.
type badCall struct {
	mediator.Request
	capacity   nvme.Blocks
	blockBytes int
	// taken is the id of a pending request, or zero.
	taken driver.RequestID
}

var requestFlaws = [...]func(*badCall){
	func(c *badCall) { c.LBA = nvme.LBA(c.capacity) },
	func(c *badCall) { c.LBA = math.MaxUint64 },
	func(c *badCall) { c.Blocks = 0 },
	func(c *badCall) { c.become(driver.Discard).Blocks = c.capacity + 1 },
	func(c *badCall) { c.ID = 0 },
	func(c *badCall) { c.ID = c.taken },
	func(c *badCall) { c.become(0) },
	func(c *badCall) { c.become(driver.Discard + 1) },
	func(c *badCall) { c.Op, c.Durable = driver.Read, true },
	func(c *badCall) { c.Op = driver.WriteZeroes },
	func(c *badCall) { c.become(driver.Flush) },
	func(c *badCall) { c.become(driver.Flush).LBA, c.Blocks = 1, 0 },
	func(c *badCall) { c.Buffer.OffsetBytes = -4 },
	func(c *badCall) { c.Buffer.OffsetBytes = 2 },
	func(c *badCall) { c.Buffer.OffsetBytes = device.PageBytes },
	func(c *badCall) { c.Buffer.Segments[0] = c.Buffer.Segments[0][:device.PageBytes+4] },
	func(c *badCall) {
		c.Buffer.OffsetBytes, c.Blocks = 4, nvme.Blocks(badCallPages*device.PageBytes/c.blockBytes)
	},
	func(c *badCall) { c.Buffer = mediator.Buffer{OffsetBytes: device.PageBytes - 4} },
}

const badCallPages = 2

func (c *badCall) become(op driver.Op) *badCall {
	c.Op, c.Buffer = op, mediator.Buffer{}
	return c
}

// spoil puts a bad call in the place of the request's own, if that fault is armed.
func (w *world) spoil(r *request, call *mediator.Request) {
	i := slices.IndexFunc(r.faults, func(armed armedFault) bool { return armed.fault == faultBadRequest })
	if i < 0 {
		return
	}
	buffer := mediator.Buffer{Segments: [][]byte{device.NewPages(badCallPages)}}
	bad := badCall{
		Request:  mediator.Request{ID: call.ID, Op: driver.Write, Blocks: 1, Buffer: buffer},
		capacity: nvme.Blocks(w.geometry.Blocks), blockBytes: w.geometry.BlockBytes,
	}
	if w.pending[0] != r {
		bad.taken = driver.RequestID(w.pending[0].id)
	}
	requestFlaws[r.faults[i].pattern%uint64(len(requestFlaws))](&bad)
	*call, r.faults = bad.Request, r.faults[:0]
	w.noteFault(faultBadRequest, r.id)
}

const overAYear = 365*24*time.Hour + 1

var configFlaws = [...]func(*mediator.Config){
	func(c *mediator.Config) { c.Namespace = nvme.AllNamespaces - 1 },
	func(c *mediator.Config) { c.Namespace = nvme.AllNamespaces },
	func(c *mediator.Config) { c.Depth = driver.MaxSlots + 1 },
	func(c *mediator.Config) { c.ProposalBudget = -1 },
	func(c *mediator.Config) { c.Deadline = -1 },
	func(c *mediator.Config) { c.TokenLifetime = overAYear },
	func(c *mediator.Config) { c.Bus = nil },
}

func (w *world) misconfigure(config *mediator.Config) {
	if m := &w.mishaps; m.badConfig && !w.quiet {
		m.badConfig = false
		configFlaws[m.configFlaw%uint64(len(configFlaws))](config)
		w.noteFault(faultBadConfig, 0)
	}
}
