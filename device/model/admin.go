package model

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// serveAdmin runs every admin command that has been submitted.
func (c *Controller) serveAdmin() {
	for j := &c.adminJob; c.backend.holdsAdmin || c.fetch(adminQueue, 0, j); {
		if c.backend.holdsAdmin = c.deletesBusyQueue(&j.Command); c.backend.holdsAdmin {
			return
		}
		if j.Command.Opcode() == adminEventRequest && !fusedOrSGL(&j.Command) {
			c.requestEvent(j)
			continue
		}
		result, status := c.administer(&j.Command)
		c.checkAddresses(j, status)
		c.finish(j, earned(status, result))
	}
}

func (c *Controller) administer(command *nvme.Command) (result uint32, _ nvme.Status) {
	if fusedOrSGL(command) {
		return 0, nvme.StatusInvalidField
	}
	switch command.Opcode() {
	case adminIdentify:
		return 0, c.identify(command)
	case adminGetLogPage:
		return 0, c.getLogPage(command)
	case adminCreateCQ:
		return 0, c.createCQ(command)
	case adminCreateSQ:
		return 0, c.createSQ(command)
	case adminDeleteSQ:
		return 0, c.deleteSQ(command)
	case adminDeleteCQ:
		return 0, c.deleteCQ(command)
	case adminAbort:
		return c.abort(command)
	case adminSetFeatures:
		return c.setFeature(command)
	case adminGetFeatures:
		return c.getFeature(command)
	}
	return 0, nvme.StatusInvalidOpcode
}

func (c *Controller) isIOQueue(id uint16) bool {
	return id != adminQueue && int(id) < len(c.submissions)
}

func queueNamed(command *nvme.Command) uint16 { return uint16(command.Dword(10)) }

func entriesAsked(command *nvme.Command) int { return int(command.Dword(10)>>16) + 1 }

func (c *Controller) checkCreation(command *nvme.Command) nvme.Status {
	switch entries := entriesAsked(command); {
	case entries < 2 || entries > c.config.QueueEntries || c.registers.cc&ccEntrySizes != ccEntrySizesWanted:
		return nvme.StatusInvalidQueueSize
	case command.Dword(11)&queueContiguous == 0:
		return nvme.StatusInvalidField
	case command.PRP1().OffsetBytes() != 0:
		return nvme.StatusPRPOffset
	}
	return nvme.StatusSuccess
}

func (c *Controller) createCQ(command *nvme.Command) nvme.Status {
	id, interrupts, vector := queueNamed(command), command.Dword(11)&queueInterrupts != 0, uint16(command.Dword(11)>>16)
	switch status := c.checkCreation(command); {
	case !c.isIOQueue(id) || c.completions[id].exists():
		return nvme.StatusInvalidQueueID
	case status != nvme.StatusSuccess:
		return status
	case interrupts && int(vector) > c.config.IOQueues:
		return statusInvalidVector
	}
	q := &c.completions[id]
	q.create(command.PRP1(), entriesAsked(command))
	q.interrupts, q.vector = interrupts, vector
	return nvme.StatusSuccess
}

func (c *Controller) createSQ(command *nvme.Command) nvme.Status {
	id, completions := queueNamed(command), uint16(command.Dword(11)>>16)
	switch status := c.checkCreation(command); {
	case !c.isIOQueue(completions) || !c.completions[completions].exists():
		return nvme.StatusInvalidCQ
	case !c.isIOQueue(id) || c.submissions[id].exists():
		return nvme.StatusInvalidQueueID
	case status != nvme.StatusSuccess:
		return status
	}
	c.submissions[id] = submissionQueue{ring: ring{base: command.PRP1(), entries: entriesAsked(command)}, completions: completions}
	return nvme.StatusSuccess
}

// deleteSQ aborts the queue's waiting commands without completions, as NVMe allows.
func (c *Controller) deleteSQ(command *nvme.Command) nvme.Status {
	id := queueNamed(command)
	if !c.isIOQueue(id) || !c.submissions[id].exists() {
		return nvme.StatusInvalidQueueID
	}
	c.abandonWaiting(id)
	q := &c.completions[c.submissions[id].completions]
	q.backlog = slices.DeleteFunc(q.backlog, func(held nvme.Completion) bool { return sourceOf(&held) == id })
	c.submissions[id] = submissionQueue{}
	return nvme.StatusSuccess
}

func (c *Controller) deleteCQ(command *nvme.Command) nvme.Status {
	id := queueNamed(command)
	switch {
	case !c.isIOQueue(id) || !c.completions[id].exists():
		return nvme.StatusInvalidQueueID
	case slices.ContainsFunc(c.submissions, func(q submissionQueue) bool { return q.completions == id }):
		return nvme.StatusInvalidDeletion
	}
	c.completions[id].create(0, 0)
	c.completions[id].isDeleted = true
	return nvme.StatusSuccess
}

// abort ends an I/O command that has not executed. Its result is 1 if there is no such command.
func (c *Controller) abort(command *nvme.Command) (result uint32, _ nvme.Status) {
	queue := queueNamed(command)
	if int(queue) >= len(c.submissions) || !c.submissions[queue].exists() {
		return 0, nvme.StatusInvalidField
	}
	i := c.find(queue, nvme.CommandID(command.Dword(10)>>16), true)
	if i < 0 {
		return 1, nvme.StatusSuccess
	}
	c.waiting[i].executed, c.waiting[i].outcome = true, outcome{status: nvme.StatusAborted}
	c.completeAt(i)
	return 0, nvme.StatusSuccess
}
