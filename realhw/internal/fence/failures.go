package fence

import (
	"errors"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// Failure is a legal command that the drive answered with an error.
type Failure struct {
	Opcode  nvme.Opcode
	IsAdmin bool
	// Range is what it addressed: for a discard the first range, and for a flush or an admin command nothing.
	Range  Window
	Status nvme.Status
	// Command and Completion are as they stood in the queues. Each is zero if it is not known.
	Command    nvme.Command
	Completion nvme.Completion
}

// Failures is a count, and the first [MaxFailures] of those counted.
type Failures struct {
	Count uint64
	First []Failure
}

// MaxFailures keeps a drive that fails everything from filling the memory.
const MaxFailures = 100

// Add counts a failure, and keeps it if there is room.
func (f *Failures) Add(failure Failure) {
	if f.Count++; len(f.First) < MaxFailures {
		f.First = append(f.First, failure)
	}
}

// TakeFailures returns the failures since the last call.
func (m *Meter) TakeFailures() (taken Failures) {
	taken, m.failures = m.failures, Failures{}
	return taken
}

// ExcuseLastFailure takes back the latest failure. It is for a sender with only one
// command outstanding, when the drive has just asked it to send that again later.
func (f *Fence) ExcuseLastFailure() {
	if failures := &f.meter.failures; failures.Count > 0 {
		failures.Count--
		failures.First = failures.First[:min(uint64(len(failures.First)), failures.Count)]
	}
}

// readAnswers reads the completions that the drive has posted. The sender has not acted on them yet, so each command's memory is unchanged.
func (f *Fence) readAnswers() {
	if !f.enabled {
		return // the queues hold what an earlier start left
	}
	f.readQueue(&f.bus.AdminCompletions, f.unansweredAdmin, f.adminFailure)
	f.readQueue(&f.completions, f.unanswered, f.ioFailure)
}

func (f *Fence) readQueue(queue *buswatch.Queue, unanswered commandsByID, describe func(*nvme.Command) (_ Failure, legal bool)) {
	for answer := queue.TakeCompletion(f.bus.Mappings); answer != nil; answer = queue.TakeCompletion(f.bus.Mappings) {
		command, wasRung := unanswered[answer.ID()]
		delete(unanswered, answer.ID())
		if !wasRung || answer.Status() == nvme.StatusSuccess {
			continue
		}
		if failure, legal := describe(&command); legal {
			failure.Status, failure.Command, failure.Completion = answer.Status(), command, *answer
			f.meter.failures.Add(failure)
		}
	}
}

// adminFailure does not count as legal what a controller is free to refuse.
func (f *Fence) adminFailure(c *nvme.Command) (_ Failure, legal bool) {
	switch structure := c.Dword(10); c.Opcode() {
	case nvme.AdminGetFeatures:
	case nvme.AdminIdentify:
		legal = structure == nvme.CNSController || structure == nvme.CNSNamespace && c.Namespace() == f.Policy.Namespace
	default:
		legal = true
	}
	return Failure{Opcode: c.Opcode(), IsAdmin: true}, legal
}

// ioFailure does not count as legal a command that the fence passed because it is
// harmless, but that NVMe forbids. That is a probe, or one that a weakened specification let the mediator send.
func (f *Fence) ioFailure(c *nvme.Command) (failure Failure, legal bool) {
	if *c == f.lastProbe {
		return failure, false
	}
	failure = Failure{Opcode: c.Opcode(), Range: Window{c.LBA(), c.Blocks()}}
	isWithin := func(limit nvme.Blocks) bool { return limit == 0 || c.Blocks() <= limit }
	switch c.Opcode() {
	case nvme.OpRead:
		return failure, isWithin(f.Policy.MaxTransfer) && f.deviceMay(device.Write, c)
	case nvme.OpWrite:
		return failure, isWithin(f.Policy.MaxTransfer) && f.deviceMay(device.Read, c)
	case nvme.OpWriteZeroes:
		return failure, isWithin(f.Policy.MaxZeroes)
	}
	failure.Range = Window{}
	if list := f.bus.Mappings.Bytes(device.IOVA(c.PRP1()), nvme.RangeBytes); list != nil {
		first := nvme.RangeAt(list, 0)
		failure.Range = Window{first.LBA, first.Blocks}
	}
	return failure, true
}

// deviceMay reports whether a transfer's data is aligned, and mapped for the access that it needs.
func (f *Fence) deviceMay(access device.Access, c *nvme.Command) bool {
	const dwordBytes = 4
	return c.PRP1()%dwordBytes == 0 && f.walkPRPs(c, func(page nvme.IOVA) error {
		if mapping := f.bus.Mappings.Find(device.IOVA(page)); mapping == nil || mapping.Access&access == 0 {
			return errors.New("the IOMMU blocks it")
		}
		return nil
	}) == nil
}
