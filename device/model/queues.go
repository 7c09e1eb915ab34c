package model

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// spareHeld is how many commands and completions the controller holds beyond
// the size of their queue. At that point it stops fetching.
const spareHeld = 1024

// adminQueue is the id of both admin queues.
const adminQueue = 0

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

// distance counts the entries from one index up to another.
func (r *ring) distance(from, to int) int {
	if to < from {
		return to + r.entries - from
	}
	return to - from
}

type submissionQueue struct {
	ring
	// completions is the id of its completion queue.
	completions uint16
	// reportedHead is the head that the host has been told of. It may reuse only the entries before that.
	reportedHead int
	// running counts its commands that a backend is working on.
	running int
}

type completionQueue struct {
	ring
	phase bool
	// backlog holds completions for which the ring has no room yet.
	backlog    []nvme.Completion
	interrupts bool
	vector     uint16
	// isDeleted says that it has existed since the last reset.
	isDeleted bool
}

func (q *completionQueue) create(base nvme.IOVA, entries int) {
	*q = completionQueue{ring: ring{base: base, entries: entries}, phase: true, backlog: q.backlog[:0]}
}

func (c *Controller) hasRoom(q *submissionQueue, held int) bool {
	return held+len(c.completions[q.completions].backlog) < q.entries+spareHeld
}

// dropQueues forgets all that lasts only from one reset to the next.
func (c *Controller) dropQueues() {
	clear(c.submissions)
	for i := range c.completions {
		c.completions[i].create(0, 0)
	}
	for i := range c.waiting {
		c.watcher.dropped(&c.waiting[i].Job)
	}
	for i := range c.events.requests {
		c.watcher.dropped(&c.events.requests[i])
	}
	c.waiting, c.events, c.features = c.waiting[:0], events{requests: c.events.requests[:0]}, features{}
}

// fetch consumes a queue's next command. It reports false if there is
// none, or no room beside the commands already held.
func (c *Controller) fetch(queue uint16, held int, into *Job) bool {
	q := &c.submissions[queue]
	if q.head == q.tail || !c.alive() || !c.hasRoom(q, held) {
		return false
	}
	entry := c.queueEntry(queue, q.base+nvme.IOVA(q.head*nvme.CommandBytes), device.Read)
	if entry == nil {
		return false
	}
	q.head = q.after(q.head)
	into.Ticket, into.Queue, into.Command = Ticket(c.tick()), queue, nvme.Command(entry)
	c.checkID(into)
	if c.watcher.Fetched != nil {
		c.watcher.Fetched(*into)
	}
	return true
}

// outcome is what a completion says of its command.
type outcome struct {
	status     nvme.Status
	doNotRetry bool
	result     uint32
}

// earned is the outcome of a command by itself. One that is at fault would fail again.
func earned(status nvme.Status, result uint32) outcome {
	return outcome{status, status != nvme.StatusSuccess, result}
}

// finish ends a command with a completion.
func (c *Controller) finish(j *Job, o outcome) {
	if o.status != nvme.StatusSuccess {
		c.logFailure(j, o)
	}
	if c.watcher.Completed != nil {
		c.watcher.Completed(*j, o.status)
	}
	c.post(j.Queue, j.Command.ID(), o)
}

// post writes a completion for a submission queue to the ring, now or as soon as there is room.
func (c *Controller) post(queue uint16, id nvme.CommandID, o outcome) {
	completion, to := newCompletion(queue, id, o), c.submissions[queue].completions
	if c.config.Noise != 0 {
		c.addNoise(&completion, queue != adminQueue, o.status != nvme.StatusSuccess)
	}
	c.completions[to].backlog = append(c.completions[to].backlog, completion)
	c.drain(to)
}

func (c *Controller) addNoise(completion *nvme.Completion, isIO, failed bool) {
	const retryDelay, more, doNotRetry = 3 << 4, 1 << 6, 1 << 7
	hints := byte(more)
	if failed {
		hints |= retryDelay | doNotRetry
	}
	last := &completion[nvme.CompletionBytes-1]
	*last = *last&^hints | byte(c.noise.Uint64())&hints
	if isIO {
		binary.LittleEndian.PutUint64(completion[:], c.noise.Uint64())
	}
}

func (c *Controller) drain(queue uint16) {
	q, posted := &c.completions[queue], 0
	for posted < len(q.backlog) && q.after(q.tail) != q.head && c.alive() {
		entry := c.queueEntry(queue, q.base+nvme.IOVA(q.tail*nvme.CompletionBytes), device.Write)
		if entry == nil {
			break
		}
		completion := &q.backlog[posted]
		source := &c.submissions[sourceOf(completion)]
		source.reportedHead = source.head
		writeCompletion(entry, completion, source.head, q.phase)
		posted++
		if q.tail = q.after(q.tail); q.tail == 0 {
			q.phase = !q.phase
		}
	}
	if posted > 0 {
		q.backlog = append(q.backlog[:0], q.backlog[posted:]...)
		c.interrupt(q)
	}
}

// queueEntry reaches queue memory. Failing that is fatal, since there is no
// command to blame, or no way to report it.
func (c *Controller) queueEntry(queue uint16, address nvme.IOVA, access device.Access) []byte {
	entry := c.iommu.reach(address, access)
	if entry == nil {
		c.registers.fatal = true
		c.report(NoMemory, nil, "an entry of queue %d is at %#x, where there is no memory", queue, uint64(address))
	}
	return entry
}
