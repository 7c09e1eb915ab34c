package model

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// job is an I/O command between its fetch and its completion.
type job struct {
	command     nvme.Command
	submittedAt moment
	executed    bool
	status      nvme.Status
	// wrote is what it changed on the media, if anything.
	wrote receipt
	// lingers is set if it is to execute, as lingerHow says, during the next reset.
	lingers   bool
	lingerHow Execution
}

// Execute gives a waiting command its effect, reading its lists and data from
// host memory now. The host hears nothing until [Controller.Complete].
//
// It returns false if no command with that id is waiting to execute, or if the
// controller has failed. Of several with the id it takes the oldest.
func (c *Controller) Execute(id nvme.CommandID, how Execution) bool {
	j := c.unexecuted(id)
	if j == nil || !c.alive() {
		return false
	}
	c.execute(j, how)
	return true
}

// Complete posts a waiting command's completion, or holds it until the queue has
// room. A command that has not executed does so first, plainly. It returns false
// if no command with that id is waiting, or if the controller has failed.
func (c *Controller) Complete(id nvme.CommandID) bool {
	for i := range c.waiting {
		if j := &c.waiting[i]; j.command.ID() == id && c.alive() {
			c.complete(j)
			c.waiting = slices.Delete(c.waiting, i, i+1)
			c.serveIO()
			return true
		}
	}
	return false
}

func (c *Controller) unexecuted(id nvme.CommandID) *job {
	for i := range c.waiting {
		if j := &c.waiting[i]; j.command.ID() == id && !j.executed {
			return j
		}
	}
	return nil
}

func (c *Controller) complete(j *job) {
	if !j.executed {
		c.execute(j, Execution{})
	}
	c.media.ended(j.wrote, c.tick())
	c.post(&c.io, j.command.ID(), j.status, 0)
}

// serveIO does all that the I/O queues allow without being told.
func (c *Controller) serveIO() {
	c.drain(&c.io)
	for command := c.fetch(&c.io, len(c.waiting)); command != nil; command = c.fetch(&c.io, len(c.waiting)) {
		c.waiting = append(c.waiting, job{command: *command, submittedAt: c.tick()})
	}
	if !c.config.Manual {
		c.completeAll()
	}
}

func (c *Controller) completeAll() {
	if c.config.Reorder != 0 {
		for i := len(c.waiting) - 1; i > 0; i-- {
			other := c.shuffle.Between(0, i)
			c.waiting[i], c.waiting[other] = c.waiting[other], c.waiting[i]
		}
	}
	done := 0
	for ; done < len(c.waiting) && c.alive(); done++ {
		c.complete(&c.waiting[done])
	}
	c.waiting = slices.Delete(c.waiting, 0, done)
}

// abandonWaiting ends every waiting command with no completion. What they wrote
// stays in the cache, for the next flush to cover.
func (c *Controller) abandonWaiting() {
	for i := range c.waiting {
		c.media.ended(c.waiting[i].wrote, c.tick())
	}
	c.waiting = c.waiting[:0]
}

func (c *Controller) tick() moment {
	c.now++
	return c.now
}
