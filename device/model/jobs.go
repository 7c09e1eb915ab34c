package model

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

// firstQueue is the I/O queue of the methods that name a command by its id alone.
const firstQueue = 1

// Ticket names one command, whatever its queue and id. A later command has a higher one.
type Ticket uint64

// Job is a command that the controller has fetched.
type Job struct {
	Ticket Ticket
	// Queue is the id of its submission queue, and 0 for an admin command.
	Queue   uint16
	Command nvme.Command
}

// job is an I/O command between its fetch and its completion.
type job struct {
	Job
	executed bool
	outcome  outcome
	// wrote is what it changed on the media, if anything.
	wrote receipt
	// lingers is set if it is to execute, as lingerHow says, during the next reset.
	lingers   bool
	lingerHow Execution
}

// Execute gives a waiting command of I/O queue 1 its effect, reading its lists and
// data from host memory now. The host hears nothing until [Controller.Complete].
//
// It returns false if no command with that id is waiting to execute, or if the
// controller has failed. Of several with the id it takes the oldest.
func (c *Controller) Execute(id nvme.CommandID, how Execution) bool {
	return c.executeAt(c.find(firstQueue, id, true), how)
}

// Complete posts the completion of a waiting command of I/O queue 1, or holds it until the queue
// has room. A command that has not executed does so first, plainly. It returns false
// if no command with that id is waiting, or if the controller has failed.
func (c *Controller) Complete(id nvme.CommandID) bool {
	return c.completeAt(c.find(firstQueue, id, false))
}

// ExecuteTicket is [Controller.Execute] for a command of any I/O queue. A [Watcher] learns the tickets.
func (c *Controller) ExecuteTicket(ticket Ticket, how Execution) bool {
	return c.executeAt(c.findTicket(ticket), how)
}

// CompleteTicket is likewise [Controller.Complete].
func (c *Controller) CompleteTicket(ticket Ticket) bool { return c.completeAt(c.findTicket(ticket)) }

// find returns the index of the oldest such command, or -1.
func (c *Controller) find(queue uint16, id nvme.CommandID, onlyUnexecuted bool) int {
	for i := range c.waiting {
		if j := &c.waiting[i]; j.Command.ID() == id && j.Queue == queue && !(onlyUnexecuted && j.executed) {
			return i
		}
	}
	return -1
}

func (c *Controller) findTicket(ticket Ticket) int {
	return slices.IndexFunc(c.waiting, func(j job) bool { return j.Ticket == ticket })
}

func (c *Controller) executeAt(i int, how Execution) bool {
	if i < 0 || c.waiting[i].executed || !c.alive() {
		return false
	}
	c.execute(&c.waiting[i], how)
	return true
}

func (c *Controller) completeAt(i int) bool {
	if i < 0 || !c.alive() {
		return false
	}
	c.complete(&c.waiting[i])
	c.waiting = slices.Delete(c.waiting, i, i+1)
	c.serveIO()
	return true
}

func (c *Controller) complete(j *job) {
	if !j.executed {
		c.execute(j, Execution{})
	}
	c.media.ended(j.wrote, c.tick())
	c.finish(&j.Job, j.outcome)
}

// serveIO does all that the I/O queues allow without being told.
func (c *Controller) serveIO() {
	if c.backend.Backend != nil {
		c.serveBackend()
		return
	}
	var next Job
	for queue := uint16(firstQueue); c.isIOQueue(queue); queue++ {
		for c.fetch(queue, len(c.waiting), &next) {
			c.waiting = append(c.waiting, job{Job: next})
		}
	}
	if !c.config.Manual {
		c.completeAll()
	}
}

func (c *Controller) completeAll() {
	if c.config.Reorder != 0 {
		choice.Shuffle(&c.shuffle, c.waiting)
	}
	done := 0
	for ; done < len(c.waiting) && c.alive(); done++ {
		c.complete(&c.waiting[done])
	}
	c.waiting = slices.Delete(c.waiting, 0, done)
}

// abandonWaiting ends a queue's waiting commands with no completion. What they wrote
// stays in the cache, for the next flush to cover.
func (c *Controller) abandonWaiting(queue uint16) {
	for i := range c.waiting {
		if j := &c.waiting[i]; j.Queue == queue {
			c.media.ended(j.wrote, c.tick())
			c.watcher.dropped(&j.Job)
		}
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(j job) bool { return j.Queue == queue })
}

func (c *Controller) tick() moment {
	c.now++
	return c.now
}
