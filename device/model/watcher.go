package model

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// Watcher hears what a controller does. Each function may be nil, and must not call the controller.
type Watcher struct {
	// Fetched gets every command, those of the admin queue too.
	Fetched func(Job)
	// Completed or Dropped follows once. A reset, a power cut or its queue's deletion drops a command.
	Completed func(Job, nvme.Status)
	Dropped   func(Job)
	// Interrupt comes after completions were written to a queue that has interrupts on.
	Interrupt func(vector uint16)
	// Reset comes as RDY falls.
	Reset  func()
	Breach func(Breach)
}

// Watch replaces the watcher. It lasts until [Controller.Renew].
func (c *Controller) Watch(w Watcher) { c.watcher = w }

func (w *Watcher) dropped(j *Job) {
	if w.Dropped != nil {
		w.Dropped(*j)
	}
}

// Breach is something that NVMe forbids a host to do. A command that only earns
// an error status, such as one past the end of the namespace, is none.
type Breach struct {
	Kind   BreachKind
	Detail string
	// Job is nil if no command is at fault.
	Job *Job
}

// BreachKind names a rule for hosts.
type BreachKind string

const (
	// IDInUse is a command with the id of one from the same queue whose completion the host cannot have seen.
	IDInUse BreachKind = "id-in-use"
	// BadPRP is an entry or a list that is not aligned as it must be.
	BadPRP BreachKind = "bad-prp"
	// BadDoorbell is the doorbell of no queue, a value past the queue's end, or one that overruns its other end.
	BadDoorbell BreachKind = "bad-doorbell"
	// NoMemory is a buffer, a list or a queue that the controller cannot reach.
	NoMemory BreachKind = "no-memory"
	// BadStart is CC.EN set before a reset has ended, or with settings that the controller does not offer.
	BadStart BreachKind = "bad-start"
)

func (c *Controller) report(kind BreachKind, j *Job, format string, args ...any) {
	if c.watcher.Breach == nil {
		return
	}
	breach := Breach{Kind: kind, Detail: fmt.Sprintf(format, args...)}
	if j != nil {
		breach.Job = new(*j)
	}
	c.watcher.Breach(breach)
}

// checkID is for a command that has just been fetched, and is in no list yet.
func (c *Controller) checkID(j *Job) {
	if c.watcher.Breach == nil {
		return
	}
	queue, id := j.Queue, j.Command.ID()
	isSame := func(other Job) bool { return other.Queue == queue && other.Command.ID() == id }
	if slices.ContainsFunc(c.waiting, func(other job) bool { return isSame(other.Job) }) || slices.ContainsFunc(c.events.requests, isSame) ||
		slices.ContainsFunc(c.completions[c.submissions[queue].completions].backlog, func(held nvme.Completion) bool {
			return sourceOf(&held) == queue && held.ID() == id
		}) {
		c.report(IDInUse, j, "command id %d is already in use in queue %d", id, queue)
	}
}

// checkAddresses takes the status that a command earned by itself.
func (c *Controller) checkAddresses(j *Job, status nvme.Status) {
	switch status {
	case nvme.StatusPRPOffset:
		c.report(BadPRP, j, "a PRP entry is misaligned, in a command with PRP1 %#x and PRP2 %#x", uint64(j.Command.PRP1()), uint64(j.Command.PRP2()))
	case nvme.StatusTransferError:
		c.report(NoMemory, j, "a PRP entry leads to %#x, where there is no memory", uint64(c.iommu.lastBlocked))
	}
}
