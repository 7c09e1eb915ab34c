package model

import "github.com/doorbell/doorbell/device"

// ringDoorbell takes a write past the other registers. One that makes no sense has no effect on the queues.
func (c *Controller) ringDoorbell(register device.Register, value uint32) {
	offset, shift := register-regDoorbells, 2+c.config.DoorbellStride
	index := offset >> shift
	if index<<shift != offset || int(index/2) >= len(c.submissions) {
		c.refuseDoorbell(eventNoSuchDoorbell, "the register at %#x is not the doorbell of any queue", uint32(register))
		return
	}
	queue := uint16(index / 2)
	if index%2 == 0 {
		c.ringTail(queue, value)
	} else {
		c.ringHead(queue, value)
	}
	if queue == adminQueue {
		c.serveAdmin()
	} else {
		c.serveIO()
	}
}

func (c *Controller) ringTail(queue uint16, tail uint32) {
	switch q := &c.submissions[queue]; {
	case !q.exists():
		c.refuseDoorbell(eventNoSuchDoorbell, "submission queue %d does not exist, and its doorbell was rung", queue)
	case tail >= uint32(q.entries):
		c.refuseDoorbell(eventBadDoorbellValue, "submission queue %d has %d entries, and its tail was set to %d", queue, q.entries, tail)
	default:
		// The commands are still taken, since a controller that has already fetched the older ones need not notice.
		if q.distance(q.reportedHead, int(tail)) < q.distance(q.reportedHead, q.tail) {
			c.report(BadDoorbell, nil, "the tail of submission queue %d went from %d to %d, which overruns its head at %d", queue, q.tail, tail, q.reportedHead)
		}
		q.tail = int(tail)
	}
}

func (c *Controller) ringHead(queue uint16, head uint32) {
	switch q := &c.completions[queue]; {
	case q.isDeleted || !c.registers.ready:
		// A host may collect a queue's last completions after the queue is gone. Linux does.
	case !q.exists():
		c.refuseDoorbell(eventNoSuchDoorbell, "completion queue %d does not exist, and its doorbell was rung", queue)
	case head >= uint32(q.entries):
		c.refuseDoorbell(eventBadDoorbellValue, "completion queue %d has %d entries, and its head was set to %d", queue, q.entries, head)
	case q.distance(q.head, int(head)) > q.distance(q.head, q.tail):
		c.refuseDoorbell(eventBadDoorbellValue, "the head of completion queue %d went from %d to %d, past its tail at %d", queue, q.head, head, q.tail)
	default:
		q.head = int(head)
		c.drain(queue)
	}
}

func (c *Controller) refuseDoorbell(e event, format string, args ...any) {
	c.report(BadDoorbell, nil, format, args...)
	if c.alive() {
		c.usage.logError(errorEntry{queue: noID, id: noID, status: statusField(earned(statusOfBadDoorbell, 0))})
		c.raise(e)
	}
}

// interrupt signals a queue's vector, now or when the host unmasks it.
func (c *Controller) interrupt(q *completionQueue) {
	if q.interrupts {
		c.registers.pendingVectors |= 1 << q.vector
		c.sendInterrupts()
	}
}

func (c *Controller) sendInterrupts() {
	r := &c.registers
	due := r.pendingVectors &^ uint64(r.maskedVectors)
	r.pendingVectors &^= due
	for vector := uint16(0); due != 0 && c.watcher.Interrupt != nil; vector, due = vector+1, due>>1 {
		if due&1 != 0 {
			c.watcher.Interrupt(vector)
		}
	}
}
