package fault

import (
	"math"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
)

// The calls that a careless host might make. Each is right but for one thing.
// A scenario file stores the index, modulo the length, so a list never changes once it is released.

// badCall is a write of one block, to be spoiled.
type badCall struct {
	mediator.Request
	capacity   nvme.Blocks
	blockBytes int
	// taken is the id of a pending request, or zero.
	taken driver.RequestID
}

var requestFlaws = []func(*badCall){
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

var rangeFlaws = []func(*badCall){
	func(c *badCall) { c.LBA, c.Blocks = nvme.LBA(c.capacity-1), 2 },
	func(c *badCall) { c.LBA += 1<<32 + nvme.LBA(c.capacity)&^(1<<32-1) },
	func(c *badCall) { c.LBA = 1 << 63 },
	func(c *badCall) { c.become(driver.Discard).LBA, c.Blocks = 1, c.capacity },
	func(c *badCall) { c.become(driver.Discard).LBA, c.Blocks = 1, math.MaxUint64 },
	func(c *badCall) { c.become(driver.Discard).LBA, c.Blocks = 1<<63, 1<<63 },
	func(c *badCall) { c.become(driver.Discard).Blocks = 0 },
	func(c *badCall) { c.become(driver.WriteZeroes).LBA, c.Blocks = math.MaxUint64-1, 3 },
	func(c *badCall) { c.become(driver.WriteZeroes).LBA = nvme.LBA(c.capacity) },
	func(c *badCall) { c.become(driver.Discard).Durable = true },
	func(c *badCall) { c.become(driver.Flush).Durable, c.Blocks = true, 0 },
	func(c *badCall) { c.Op, c.LBA = driver.Read, nvme.LBA(c.capacity) },
	func(c *badCall) { c.become(driver.Flush).LBA, c.Blocks = 1<<32, 0 },
	func(c *badCall) { c.become(driver.Flush).Blocks = 1 << 32 },
}

var bufferFlaws = []func(*badCall){
	func(c *badCall) { c.Buffer.Segments = nil },
	func(c *badCall) { c.Buffer.Segments = [][]byte{c.page(0), nil} },
	func(c *badCall) { c.Buffer.Segments = [][]byte{c.page(0), c.page(1)[:512]} },
	func(c *badCall) { c.Buffer.Segments = [][]byte{c.Buffer.Segments[0][512:][:device.PageBytes]} },
	func(c *badCall) { c.Blocks = nvme.Blocks(badCallPages*device.PageBytes/c.blockBytes + 1) },
	func(c *badCall) {
		c.Op, c.Blocks = driver.Read, nvme.Blocks(badCallPages*device.PageBytes/c.blockBytes+1)
	},
	// These fit the buffer once their bytes, or their blocks, are cut to 32 bits.
	func(c *badCall) { c.Blocks = nvme.Blocks(1<<32/c.blockBytes + 1) },
	func(c *badCall) { c.Blocks = 1<<32 + 1 },
	func(c *badCall) { c.Buffer.OffsetBytes = 1 },
	func(c *badCall) { c.Buffer.OffsetBytes = device.PageBytes + 4 },
	func(c *badCall) { c.Op = driver.Discard },
	func(c *badCall) { c.Op, c.Blocks = driver.Flush, 0 },
}

const badCallPages = 2

func (c *badCall) page(i int) []byte {
	return c.Buffer.Segments[0][i*device.PageBytes:][:device.PageBytes]
}

func (c *badCall) become(op driver.Op) *badCall {
	c.Op, c.Buffer = op, mediator.Buffer{}
	return c
}

// BadRequest returns an invalid call for the request with this id. The argument picks the flaw.
// taken is the id of another request that is pending, or zero.
func (a Armed) BadRequest(id, taken driver.RequestID, geometry *scenario.Device) mediator.Request {
	buffer := mediator.Buffer{Segments: [][]byte{device.NewPages(badCallPages)}}
	bad := badCall{
		Request:  mediator.Request{ID: id, Op: driver.Write, Blocks: 1, Buffer: buffer},
		capacity: nvme.Blocks(geometry.Blocks), blockBytes: geometry.BlockBytes, taken: taken,
	}
	a.flaws[a.Argument%uint64(len(a.flaws))](&bad)
	return bad.Request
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

// SpoilConfig makes a configuration invalid. The argument picks the flaw.
func SpoilConfig(argument uint64, config *mediator.Config) {
	configFlaws[argument%uint64(len(configFlaws))](config)
}
