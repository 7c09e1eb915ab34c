package model

import (
	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// backendTimeout is CAP.TO with a backend: a minute, in half seconds. A reset waits for tasks, which take real time.
const backendTimeout = 120 << 24

// Backend keeps the namespace's blocks, in place of the model's own media and cache.
type Backend interface {
	// Start either does the whole task successfully and returns true, or returns false
	// and gives it to [Controller.Finish] later. It must not call the controller.
	Start(*Task) (done bool)
}

// Task is what a legal I/O command asks of a [Backend]. The controller reuses it once it has ended.
type Task struct {
	// Op is OpRead, OpWrite, OpFlush or OpWriteZeroes. A discard comes as the last.
	Op nvme.Opcode
	// Extents lie within the namespace. A read or a write has one, and a flush has none.
	Extents []Extent
	// Memory is the host's memory for a read or a write, in order. Unmapping does not take it away from the task.
	Memory [][]byte
	// Durable says that the extents must be durable before the task ends. For a flush
	// it is always set, and is about all tasks that have ended.
	Durable bool

	// job has adminQueue for a flush that the controller starts by itself.
	job Job
}

// Extent is a stretch of the namespace.
type Extent struct{ OffsetBytes, LengthBytes int64 }

// attachment is a backend and what the controller has given it.
type attachment struct {
	Backend
	running int
	spare   []*Task
	// holdsAdmin says that adminJob waits for tasks to end.
	holdsAdmin bool
}

// Attach gives a new controller a backend, until [Controller.Renew]. The controller then offers only Read,
// Write, Flush, Write Zeroes and Dataset Management. A reset, a shutdown and the deletion of
// a queue wait for the tasks that are running. Manual, Reorder, ReadMedia and the faults do not apply.
func (c *Controller) Attach(backend Backend) {
	c.backend.Backend = backend
	c.config.Lacks |= nvme.HasCompare | nvme.HasVerify | nvme.HasCopy | nvme.HasWriteUncorrectable
	c.config.Deallocated = nvme.DeallocatedZeros
	c.capabilities = c.capabilities&^(0xff<<24) | backendTimeout
}

// Finish ends a task for which [Backend.Start] returned false, and posts its completion. It may start other tasks.
func (c *Controller) Finish(t *Task, status nvme.Status) {
	c.endTask(t, outcome{status: status})
	c.serveAdmin()
	c.serveIO()
}

// serveBackend starts every I/O command that has been submitted.
func (c *Controller) serveBackend() {
	var next Job
	for queue := uint16(firstQueue); c.isIOQueue(queue); queue++ {
		for c.fetch(queue, c.backend.running, &next) {
			t := c.newTask(&next)
			if status := c.describeTask(t); status != nvme.StatusSuccess {
				c.checkAddresses(&t.job, status)
				c.endTask(t, earned(status, 0))
			} else if c.backend.Start(t) {
				c.endTask(t, outcome{})
			}
		}
	}
}

// flushBackend starts a flush that no I/O command asked for.
func (c *Controller) flushBackend() {
	if c.backend.Backend == nil {
		return
	}
	t := c.newTask(&Job{Queue: adminQueue})
	if t.Op, t.Durable = nvme.OpFlush, true; c.backend.Start(t) {
		c.endTask(t, outcome{})
	}
}

func (c *Controller) newTask(j *Job) *Task {
	if len(c.backend.spare) == 0 {
		c.backend.spare = append(c.backend.spare, new(Task))
	}
	t := pop(&c.backend.spare)
	t.job = *j
	c.backend.running++
	c.submissions[j.Queue].running++
	return t
}

// describeTask fills in a task from its command, and returns the status that the command earns by itself.
func (c *Controller) describeTask(t *Task) nvme.Status {
	command := &t.job.Command
	if status := c.checkCommand(command); status != nvme.StatusSuccess {
		return status
	}
	t.Op, t.Durable = command.Opcode(), c.writesThrough(command, Execution{})
	lba, blocks := c.rangeOf(command)
	switch t.Op {
	case nvme.OpFlush:
		t.Durable = true
		return nvme.StatusSuccess
	case nvme.OpDatasetManagement:
		t.Op, t.Durable = nvme.OpWriteZeroes, !c.caches()
		list, status := c.receiveDiscards(command)
		for i := range len(list) / nvme.RangeBytes {
			r := nvme.RangeAt(list, i)
			c.addExtent(t, r.LBA, r.Blocks)
		}
		return status
	case nvme.OpWriteZeroes:
		if !c.holds(lba, blocks) {
			return nvme.StatusLBARange
		}
	default:
		access := device.Read
		if t.Op == nvme.OpRead {
			access, t.Durable = device.Write, command.FUA()
		}
		if status := c.resolveBlocks(command, access); status != nvme.StatusSuccess {
			return status
		}
		t.Memory, c.segments = c.segments, t.Memory
	}
	c.addExtent(t, lba, blocks)
	return nvme.StatusSuccess
}

func (c *Controller) addExtent(t *Task, lba nvme.LBA, blocks nvme.Blocks) {
	if s := c.spanOf(lba, blocks); blocks > 0 {
		t.Extents = append(t.Extents, Extent{int64(s.start), int64(s.end - s.start)})
	}
}

func (c *Controller) endTask(t *Task, o outcome) {
	c.backend.running--
	c.submissions[t.job.Queue].running--
	switch succeeded := o.status == nvme.StatusSuccess; {
	case t.job.Queue == adminQueue:
		// There is no command to fail.
		c.registers.fatal = c.registers.fatal || !succeeded
	case succeeded:
		c.countTraffic(&t.job.Command)
		fallthrough
	default:
		c.finish(&t.job, o)
	}
	clear(t.Memory) // it would keep the host's memory alive
	t.Memory, t.Extents = t.Memory[:0], t.Extents[:0]
	c.backend.spare = append(c.backend.spare, t)
}

func (c *Controller) countTraffic(command *nvme.Command) {
	switch whole := c.spanOf(command.LBA(), command.Blocks()); command.Opcode() {
	case nvme.OpRead:
		c.usage.reads.add(whole)
	case nvme.OpWrite:
		c.usage.writes.add(whole)
	}
}

// deletesBusyQueue reports whether an admin command must wait, since the host may reuse the memory of a deleted queue's commands.
func (c *Controller) deletesBusyQueue(command *nvme.Command) bool {
	id := queueNamed(command)
	return command.Opcode() == adminDeleteSQ && c.isIOQueue(id) && c.submissions[id].running > 0
}
