package model

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// Post adds a completion that no command earned, such as a duplicate. It does
// nothing if the controller has failed, has no I/O queue, or already holds over
// a thousand completions that the host has made no room for.
func (c *Controller) Post(id nvme.CommandID, status nvme.Status) {
	if q := &c.submissions[firstQueue]; c.alive() && q.exists() && c.hasRoom(q, 0) {
		c.post(firstQueue, id, outcome{status: status})
	}
}

// Fail sets CSTS.CFS. Nothing is fetched, executed or completed until a reset.
func (c *Controller) Fail() { c.registers.fatal = true }

// JamReset keeps RDY from falling, or lets it again. While a reset is jammed,
// commands can still execute and complete.
func (c *Controller) JamReset(jammed bool) { c.registers.jammed = jammed }

// Linger makes a waiting command execute at the last moment that NVMe allows:
// during the next reset, just before RDY falls, with no completion. That reset
// takes at least two reads of CSTS. It returns false if no command with that id
// is waiting to execute.
func (c *Controller) Linger(id nvme.CommandID, how Execution) bool {
	i := c.find(firstQueue, id, true)
	if i >= 0 {
		c.waiting[i].lingers, c.waiting[i].lingerHow = true, how
	}
	return i >= 0
}

func (c *Controller) anyLingers() bool {
	return slices.ContainsFunc(c.waiting, func(j job) bool { return j.lingers })
}

func (c *Controller) executeLingering() {
	for i := range c.waiting {
		if j := &c.waiting[i]; j.lingers {
			c.execute(j, j.lingerHow)
		}
	}
}

// PowerCut loses power and gets it back. The controller is then disabled and not
// jammed. Mappings stay, since they are the host's. Below, a write is any
// command that changes the media.
//
// The i-th unflushed write, in order of execution, survives if bit i mod 64 of
// keep is set. It never replaces a newer write that is durable.
//
// The i-th write not yet executed, in order of submission, reaches the media if
// bit i mod 64 of tear is set, unless the controller has failed. It goes as a
// failed write whose [Execution].Pattern is tear rotated right by i: whole within
// AtomicBlocks, and split past that. For a discard, set bits deallocate.
func (c *Controller) PowerCut(keep, tear uint64) {
	c.media.destage(0, keep)
	c.media.loseCache()
	if c.alive() {
		c.tearWaiting(tear)
		c.media.destage(everything, 0)
	}
	c.usage.powerCycles++
	if !c.registers.shutDown {
		c.usage.unsafeShutdowns++
	}
	c.dropQueues()
	c.registers = registers{}
}

func (c *Controller) tearWaiting(tear uint64) {
	for i := range c.waiting {
		j := &c.waiting[i]
		if j.executed || !changesMedia(j.Command.Opcode()) {
			continue
		}
		if bit(tear, 0) {
			how := Execution{Status: nvme.StatusPowerLoss, Pattern: tear}
			if j.Command.Opcode() == nvme.OpDatasetManagement {
				how.Pattern = ^tear
			}
			c.execute(j, how)
		}
		tear = bits.RotateLeft64(tear, -1)
	}
}

func changesMedia(opcode nvme.Opcode) bool {
	switch opcode {
	case nvme.OpWrite, nvme.OpWriteZeroes, nvme.OpDatasetManagement, nvme.OpWriteUncorrectable, nvme.OpCopy:
		return true
	}
	return false
}
