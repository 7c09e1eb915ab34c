package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// spareHeld is how many commands and completions the controller holds beyond
// the size of their queue. At that point it stops fetching.
const spareHeld = 1024

// ring is a queue in host memory. With no entries, it does not exist.
type ring struct {
	base       nvme.IOVA
	entries    int
	head, tail int
}

func (r *ring) exists() bool { return r.entries != 0 }

func (r *ring) after(index int) int {
	if index+1 == r.entries {
		return 0
	}
	return index + 1
}

// distance counts the entries from the head up to index.
func (r *ring) distance(index int) int {
	if index < r.head {
		return index + r.entries - r.head
	}
	return index - r.head
}

type queuePair struct {
	commands, completions ring
	phase                 bool
	// backlog holds completions for which the ring has no room yet.
	backlog []nvme.Completion
}

func (q *queuePair) createCompletions(base nvme.IOVA, entries int) {
	q.completions, q.phase, q.backlog = ring{base: base, entries: entries}, true, q.backlog[:0]
}

func (q *queuePair) ringTail(tail uint32) {
	if tail < uint32(q.commands.entries) {
		q.commands.tail = int(tail)
	}
}

func (q *queuePair) ringHead(head uint32) {
	r := &q.completions
	if head < uint32(r.entries) && r.distance(int(head)) <= r.distance(r.tail) {
		r.head = int(head)
	}
}

func (q *queuePair) hasRoom(held int) bool { return held+len(q.backlog) < q.commands.entries+spareHeld }

func (c *Controller) dropQueues() {
	c.admin = queuePair{backlog: c.admin.backlog[:0]}
	c.io = queuePair{backlog: c.io.backlog[:0]}
	c.waiting = c.waiting[:0]
}

// fetch consumes the next command, of which it returns the memory. It returns
// nil if there is none, or no room beside the commands already held.
func (c *Controller) fetch(q *queuePair, held int) *nvme.Command {
	r := &q.commands
	if r.head == r.tail || !c.alive() || !q.hasRoom(held) {
		return nil
	}
	entry := c.queueEntry(r.base+nvme.IOVA(r.head*nvme.CommandBytes), device.Read)
	if entry == nil {
		return nil
	}
	r.head = r.after(r.head)
	return (*nvme.Command)(entry)
}

// post writes a completion to the ring, now or as soon as there is room.
func (c *Controller) post(q *queuePair, id nvme.CommandID, status nvme.Status, result uint32) {
	completion := newCompletion(uint16(flag(q == &c.io, 1)), id, status, result)
	if c.config.Noise != 0 {
		c.addNoise(&completion, q == &c.io, status != 0)
	}
	q.backlog = append(q.backlog, completion)
	c.drain(q)
}

func (c *Controller) addNoise(completion *nvme.Completion, isIO, failed bool) {
	const retryDelay, more, doNotRetry = 3 << 4, 1 << 6, 1 << 7
	hints := byte(more)
	if failed {
		hints |= retryDelay | doNotRetry
	}
	completion[nvme.CompletionBytes-1] |= byte(c.noise.Uint64()) & hints
	if isIO {
		binary.LittleEndian.PutUint64(completion[:], c.noise.Uint64())
	}
}

func (c *Controller) drain(q *queuePair) {
	r, posted := &q.completions, 0
	for posted < len(q.backlog) && r.after(r.tail) != r.head && c.alive() {
		entry := c.queueEntry(r.base+nvme.IOVA(r.tail*nvme.CompletionBytes), device.Write)
		if entry == nil {
			break
		}
		completion := &q.backlog[posted]
		stampCompletion(completion, q.commands.head, q.phase)
		copy(entry, completion[:])
		posted++
		if r.tail = r.after(r.tail); r.tail == 0 {
			q.phase = !q.phase
		}
	}
	if posted > 0 {
		q.backlog = append(q.backlog[:0], q.backlog[posted:]...)
	}
}

// queueEntry reaches queue memory. Failing that is fatal, since there is no
// command to blame, or no way to report it.
func (c *Controller) queueEntry(address nvme.IOVA, access device.Access) []byte {
	entry := c.iommu.reach(address, access)
	if entry == nil {
		c.registers.fatal = true
	}
	return entry
}
