// Package fence is the last check between a test and a real drive. It keeps every
// command inside the blocks and the memory that the test was given.
//
// It lies below the mediator and trusts nothing that the mediator does, so it holds under
// a weakened specification too. It is an allow-list: a command reaches the drive only if every
// bit of it is known and every block and page of it is within the [Policy]. After it refuses
// a command, it passes no other until the controller is reset. To the sender, the
// command seems to have been lost. The one exception is a [Probe], which must be announced.
//
// Since every command and every completion passes through it, it also notes each legal
// command that the drive fails, whoever sent it.
package fence

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// Window is a range of blocks.
type Window struct {
	First  nvme.LBA
	Blocks nvme.Blocks
}

// End returns the first block past the window.
func (w Window) End() nvme.LBA { return w.First + nvme.LBA(w.Blocks) }

// Holds reports whether a range of one block or more lies in the window.
func (w Window) Holds(lba nvme.LBA, blocks nvme.Blocks) bool {
	return blocks > 0 && lba >= w.First && blocks <= w.Blocks && nvme.Blocks(lba-w.First) <= w.Blocks-blocks
}

// Policy is what I/O may pass. The zero Policy passes none.
type Policy struct {
	Namespace          nvme.Namespace
	BlockBytes         int
	Capacity           nvme.Blocks
	Readable, Writable Window
	// Lacks are the optional commands that the drive does not have, or must not be sent.
	Lacks nvme.OptionalCommands
	// MaxTransfer and MaxZeroes are the drive's limits, unless zero. A longer
	// command passes, but it is not a [Failure] if the drive fails it.
	MaxTransfer, MaxZeroes nvme.Blocks
}

// Meter counts what has passed and what has not. It can outlive a Fence.
type Meter struct {
	// CapBytes limits WrittenBytes, unless it is zero.
	CapBytes uint64
	// WrittenBytes counts the blocks of writes and of write-zeroes.
	WrittenBytes uint64
	// Capped says that a write was refused for the cap.
	Capped bool
	// Refusals counts the commands refused for any other reason, and FirstRefusal gives the first reason.
	Refusals     uint64
	FirstRefusal error

	failures Failures
}

// Fence is a [device.Bus].
type Fence struct {
	Policy Policy

	// bus is not embedded, so that no caller can reach around the fence.
	bus   buswatch.Bus
	meter *Meter
	// commands and completions are the I/O queues; protected is the one given to [Fence.Protect].
	commands, completions, protected buswatch.Queue
	// unanswered and unansweredAdmin hold the commands that were rung, as they were then.
	unanswered, unansweredAdmin commandsByID
	enabled, shut               bool
	// expected may pass once, and lastProbe is the latest that did.
	expected  Probe
	lastProbe nvme.Command
}

type commandsByID map[nvme.CommandID]nvme.Command

// New fences a bus, which nothing else may use from then on.
func New(bus device.Bus, meter *Meter) *Fence {
	f := &Fence{meter: meter, unanswered: commandsByID{}, unansweredAdmin: commandsByID{}}
	f.bus.Attach(bus)
	return f
}

// IsPhysical implements [device.Physical].
func (*Fence) IsPhysical() {}

// Shut reports whether a command was refused since the last reset.
func (f *Fence) Shut() bool { return f.shut }

// Protect keeps data out of a queue that the drive does not know of, until the next reset.
// The shim needs it for the adapter's completion queue, which it hides from the drive.
func (f *Fence) Protect(queue buswatch.Queue) { f.protected = queue }

func (f *Fence) ReadRegister(register device.Register) uint32 { return f.bus.ReadRegister(register) }

func (f *Fence) Map(memory []byte, access device.Access) (device.IOVA, error) {
	return f.bus.Map(memory, access)
}

func (f *Fence) Unmap(address device.IOVA) error { return f.bus.Unmap(address) }

func (f *Fence) WriteRegister(register device.Register, value uint32) {
	switch register {
	case f.bus.Doorbells.AdminTail:
		f.ring(register, value, &f.bus.AdminCommands, f.admitAdmin, f.unansweredAdmin)
	case f.bus.Doorbells.Tail:
		f.ring(register, value, &f.commands, f.admitOrProbe, f.unanswered)
	case f.bus.Doorbells.AdminHead, f.bus.Doorbells.Head:
		f.readAnswers()
		f.bus.WriteRegister(register, value)
	case nvme.RegINTMS:
		f.bus.WriteRegister(register, value)
	case nvme.RegAQA, nvme.RegASQ, nvme.RegASQ + 4, nvme.RegACQ, nvme.RegACQ + 4:
		// A running controller would go on with the old queues, and the fence would watch the new.
		if f.bus.ReadRegister(nvme.RegCC)&nvme.CCEnable != 0 {
			f.refuse(errors.New("the admin queues may move only while the controller is disabled"))
			return
		}
		f.bus.WriteRegister(register, value)
	case nvme.RegCC:
		f.configure(value)
	default:
		f.refuse(fmt.Errorf("register %#x is not one that Doorbell writes", register))
	}
}

// ccKnownBits are enable, shutdown and the entry sizes. The rest would change how commands read.
const ccKnownBits = nvme.CCEnable | 3<<14 | nvme.CCEntrySizes

func (f *Fence) configure(value uint32) {
	if value&nvme.CCEnable != 0 && value&^ccKnownBits != 0 {
		f.refuse(fmt.Errorf("the configuration %#x is not one that Doorbell uses", value))
		return
	}
	// An answer that nobody waited for counts too.
	f.readAnswers()
	if f.enabled = value&nvme.CCEnable != 0; !f.enabled {
		clear(f.unanswered)
		clear(f.unansweredAdmin)
		f.expected, f.lastProbe = NoProbe, nvme.Command{}
		f.commands, f.completions, f.protected, f.shut = buswatch.Queue{}, buswatch.Queue{}, buswatch.Queue{}, false
	}
	f.bus.WriteRegister(nvme.RegCC, value)
}

// ring passes on a doorbell, but only up to the first command that admit refuses.
func (f *Fence) ring(doorbell device.Register, tail uint32, queue *buswatch.Queue, admit func(*nvme.Command) error, unanswered commandsByID) {
	switch {
	case !f.enabled:
		// A controller that has not halted yet would fetch from its old place in the queue.
		f.refuse(errors.New("a doorbell is rung while the controller is disabled"))
	case tail >= queue.Entries:
		f.refuse(fmt.Errorf("a doorbell names entry %d of a queue of %d", tail, queue.Entries))
	case queue.Address%device.PageBytes != 0:
		// A controller may ignore the offset, and fetch other entries than those checked.
		f.refuse(fmt.Errorf("a submission queue starts inside a page, at %#x", queue.Address))
	}
	rung := queue.Next
	for !f.shut && queue.Next != tail {
		err := errors.New("a submission queue is not mapped for the device only to read")
		command := queue.Command(f.bus.Mappings)
		if command != nil && f.isReadOnly(queue.Address) {
			err = admit(command)
		}
		if err != nil {
			f.refuse(err)
		} else {
			unanswered[command.ID()] = *command
			queue.Advance()
		}
	}
	if queue.Next != rung {
		f.bus.WriteRegister(doorbell, queue.Next)
	}
}

var errCap = errors.New("the cap on bytes written is reached")

func (f *Fence) refuse(cause error) {
	f.shut = true
	if errors.Is(cause, errCap) {
		f.meter.Capped = true
		return
	}
	if f.meter.Refusals++; f.meter.FirstRefusal == nil {
		f.meter.FirstRefusal = cause
	}
}
