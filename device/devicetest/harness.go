package devicetest

import (
	"errors"
	"fmt"
	"slices"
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
	admin    *adminTap
	geometry adapter.Geometry

	// result is that of the current case. Once it no longer conforms, no step sends a command or
	// writes to mapped memory, because a command that timed out may still be using it.
	result Result
	// clause is the one that the current case tests, and sent has its commands so far.
	clause Clause
	sent   []*Exchange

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
		h.expectReset(h.reset())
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

func (h *harness) submit(command nvme.Command) *Exchange {
	// A long stride soon uses every bit of the id. FFFFh is reserved.
	h.lastID = nvme.CommandID((int(h.lastID) + 0x1235) % 0xffff)
	command.SetID(h.lastID)
	h.host.Submit(&command)
	h.submitted++
	sent := &Exchange{Command: &command}
	h.sent = append(h.sent, sent)
	return sent
}

func (h *harness) await() (nvme.Completion, error) {
	deadline := h.clock.Now() + h.options.Timeout
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		late := h.clock.Now() >= deadline
		completion, arrived := h.host.Poll()
		switch {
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

// answer takes a completion as that of a command.
func (h *harness) answer(sent *Exchange, completion nvme.Completion) {
	sent.Completion = &completion
	if opcode, id := sent.Command.Opcode(), sent.Command.ID(); completion.SQID() != 1 {
		h.breachOf(completionClause, []*Exchange{sent}, "%v: a completion names submission queue %d, not 1", opcode, completion.SQID())
	} else if completion.ID() != id {
		h.breachOf(completionClause, []*Exchange{sent}, "%v: the completion has id %#x, not %#x", opcode, completion.ID(), id)
	}
}

// exchange runs one command, with no other outstanding. The completion means nothing if the case has ended.
func (h *harness) exchange(command nvme.Command) nvme.Completion {
	if h.ended() {
		return nvme.Completion{}
	}
	sent := h.submit(command)
	completion, err := h.await()
	if err != nil {
		h.breachOfCommand(sent, "%v: %v", command.Opcode(), err)
	} else {
		h.answer(sent, completion)
	}
	return completion
}

// mustSucceed runs one legal command.
func (h *harness) mustSucceed(command nvme.Command) nvme.Completion {
	completion := h.exchange(command)
	if !h.ended() {
		h.expectSuccess(h.latest()[0])
	}
	return completion
}

func (h *harness) expectSuccess(sent *Exchange) {
	switch opcode, status := sent.Command.Opcode(), sent.Completion.Status(); {
	case status == nvme.StatusSuccess:
	case opcode == nvme.OpFlush || opcode == nvme.OpDatasetManagement:
		h.breachOfCommand(sent, "a legal %v failed with %v", opcode, status)
	default:
		h.breachOfCommand(sent, "a legal %v failed with %v, at LBA %d", opcode, status, sent.Command.LBA())
	}
}

// allMustSucceed submits the commands together. Each has to succeed, once, in any order.
func (h *harness) allMustSucceed(commands []nvme.Command) {
	var outstanding []*Exchange
	for i := 0; i < len(commands) && !h.ended(); i++ {
		outstanding = append(outstanding, h.submit(commands[i]))
	}
	for len(outstanding) > 0 && !h.ended() {
		completion, err := h.await()
		switch i := slices.IndexFunc(outstanding, func(sent *Exchange) bool { return sent.Command.ID() == completion.ID() }); {
		case err != nil:
			h.breachOfCommand(outstanding[0], "with %d of %d commands outstanding: %v", len(outstanding), len(commands), err)
		case i < 0:
			h.breachOf(completionClause, []*Exchange{{Completion: &completion}}, "a completion has id %#x, which is not outstanding", completion.ID())
		default:
			h.answer(outstanding[i], completion)
			h.expectSuccess(outstanding[i])
			outstanding = slices.Delete(outstanding, i, i+1)
		}
	}
}

func (h *harness) expectNoCompletion() {
	h.clock.Sleep(quietTime)
	if completion, arrived := h.host.Poll(); arrived {
		// If it repeats the id of one of the case's commands, that command is part of the evidence.
		shown := slices.DeleteFunc(slices.Clone(h.sent), func(sent *Exchange) bool { return sent.IsAdmin || sent.Command.ID() != completion.ID() })
		h.breachOf(completionClause, append(shown, &Exchange{Completion: &completion}), "a completion with id %#x came while no command was outstanding", completion.ID())
	}
}
