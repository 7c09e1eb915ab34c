package devicetest

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	firstPause = time.Microsecond
	maxPause   = 10 * time.Millisecond
	// quietTime is how long to wait before concluding that no completion is coming.
	quietTime = time.Millisecond
)

// harness is the open device, and the memory that the cases share.
type harness struct {
	bus      device.Bus
	clock    device.Clock
	options  Options
	host     *adapter.Adapter
	geometry adapter.Geometry

	// result is that of the current case. Once it no longer conforms, no step sends a command or
	// writes to mapped memory, because a command that timed out may still be using it.
	result Result

	data, lists buffer
	mapped      []device.IOVA

	lastID nvme.CommandID
	// submitted counts I/O commands since the last reset.
	submitted int
	// stamps counts the blocks of data made up so far.
	stamps uint64
}

// close unmaps the suite's memory, unless the controller may still be using it.
func (h *harness) close() error {
	if err := h.host.Disable(); err != nil {
		return err
	}
	err := h.host.Close()
	for _, address := range h.mapped {
		err = errors.Join(err, h.bus.Unmap(address))
	}
	return err
}

func (h *harness) reset() error {
	h.submitted = 0
	if err := h.host.Disable(); err != nil {
		return err
	}
	return h.host.Enable()
}

// resetStep is reset as a step of a case.
func (h *harness) resetStep() {
	if !h.ended() {
		h.expectNoError(h.reset())
	}
}

// command returns an I/O command for the namespace, with no other field set.
func (h *harness) command(opcode nvme.Opcode) (command nvme.Command) {
	command.SetOpcode(opcode)
	command.SetNamespace(h.geometry.Namespace)
	return command
}

func (h *harness) rangeCommand(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks) nvme.Command {
	command := h.command(opcode)
	command.SetLBA(lba)
	command.SetBlocks(blocks)
	return command
}

func (h *harness) submit(command nvme.Command) nvme.CommandID {
	// A long stride soon uses every bit of the id. FFFFh is reserved.
	h.lastID = nvme.CommandID((int(h.lastID) + 0x1235) % 0xffff)
	command.SetID(h.lastID)
	h.host.Submit(&command)
	h.submitted++
	return h.lastID
}

func (h *harness) await() (nvme.Completion, error) {
	deadline := h.clock.Now() + h.options.Timeout
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		late := h.clock.Now() >= deadline
		completion, arrived := h.host.Poll()
		switch {
		case arrived && completion.SQID() != 1:
			return completion, fmt.Errorf("a completion names submission queue %d, not 1", completion.SQID())
		case arrived:
			return completion, nil
		case h.host.Fatal():
			return completion, errors.New("the controller reported a fatal status")
		case late:
			return completion, fmt.Errorf("no completion after %v", h.options.Timeout)
		}
		h.clock.Sleep(pause)
	}
}

// exchange runs one command, with no other outstanding. The completion means nothing if the case has ended.
func (h *harness) exchange(command nvme.Command) nvme.Completion {
	if h.ended() {
		return nvme.Completion{}
	}
	id := h.submit(command)
	completion, err := h.await()
	if err != nil {
		h.breach("%v: %v", command.Opcode(), err)
	} else if completion.ID() != id {
		h.breach("%v: the completion has id %#x, not %#x", command.Opcode(), completion.ID(), id)
	}
	return completion
}

// mustSucceed runs one legal command.
func (h *harness) mustSucceed(command nvme.Command) nvme.Completion {
	completion := h.exchange(command)
	h.expectSuccess(&command, completion.Status())
	return completion
}

func (h *harness) expectSuccess(command *nvme.Command, status nvme.Status) {
	switch opcode := command.Opcode(); {
	case status == nvme.StatusSuccess:
	case opcode == nvme.OpFlush || opcode == nvme.OpDatasetManagement:
		h.breach("a legal %v failed with %v", opcode, status)
	default:
		h.breach("a legal %v failed with %v, at LBA %d", opcode, status, command.LBA())
	}
}

// allMustSucceed submits the commands together. Each has to succeed, once, in any order.
func (h *harness) allMustSucceed(commands []nvme.Command) {
	outstanding := map[nvme.CommandID]*nvme.Command{}
	for i := 0; i < len(commands) && !h.ended(); i++ {
		outstanding[h.submit(commands[i])] = &commands[i]
	}
	for len(outstanding) > 0 && !h.ended() {
		switch completion, err := h.await(); {
		case err != nil:
			h.breach("with %d of %d commands outstanding: %v", len(outstanding), len(commands), err)
		case outstanding[completion.ID()] == nil:
			h.breach("a completion has id %#x, which is not outstanding", completion.ID())
		default:
			h.expectSuccess(outstanding[completion.ID()], completion.Status())
			delete(outstanding, completion.ID())
		}
	}
}

func (h *harness) expectNoCompletion() {
	h.clock.Sleep(quietTime)
	if completion, arrived := h.host.Poll(); arrived {
		h.breach("a completion with id %#x came while no command was outstanding", completion.ID())
	}
}
