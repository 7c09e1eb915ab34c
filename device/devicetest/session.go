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
	// quietTime is how long a completion that should not come is given to come.
	quietTime = time.Millisecond
)

// session is the state that the cases share.
type session struct {
	bus      device.Bus
	clock    device.Clock
	options  Options
	host     *adapter.Adapter
	geometry adapter.Geometry

	data, lists buffer
	mapped      []device.IOVA

	lastID nvme.CommandID
	// submitted counts I/O commands since the last reset.
	submitted int
	// stamps counts the blocks of data made up so far.
	stamps uint64
}

// close unmaps the suite's memory, unless the controller may still be using it.
func (s *session) close() error {
	if err := s.host.Disable(); err != nil {
		return err
	}
	err := s.host.Close()
	for _, address := range s.mapped {
		err = errors.Join(err, s.bus.Unmap(address))
	}
	return err
}

func (s *session) reset() error {
	s.submitted = 0
	if err := s.host.Disable(); err != nil {
		return err
	}
	return s.host.Enable()
}

// command returns an I/O command for the namespace, with no other field set.
func (s *session) command(opcode nvme.Opcode) (command nvme.Command) {
	command.SetOpcode(opcode)
	command.SetNamespace(s.geometry.Namespace)
	return command
}

func (s *session) rangeCommand(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks) nvme.Command {
	command := s.command(opcode)
	command.SetLBA(lba)
	command.SetBlocks(blocks)
	return command
}

func (s *session) submit(command nvme.Command) nvme.CommandID {
	// A long stride soon uses every bit of the id. FFFFh is reserved.
	s.lastID = nvme.CommandID((int(s.lastID) + 0x1235) % 0xffff)
	command.SetID(s.lastID)
	s.host.Submit(&command)
	s.submitted++
	return s.lastID
}

func (s *session) await() (nvme.Completion, error) {
	deadline := s.clock.Now() + s.options.Timeout
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		late := s.clock.Now() >= deadline
		completion, arrived := s.host.Poll()
		switch {
		case arrived && completion.SQID() != 1:
			return completion, fmt.Errorf("a completion names submission queue %d, not 1", completion.SQID())
		case arrived:
			return completion, nil
		case s.host.Fatal():
			return completion, errors.New("the controller reported a fatal status")
		case late:
			return completion, fmt.Errorf("no completion after %v", s.options.Timeout)
		}
		s.clock.Sleep(pause)
	}
}

// exchange runs one command, with no other outstanding.
func (s *session) exchange(command nvme.Command) (nvme.Completion, error) {
	id := s.submit(command)
	completion, err := s.await()
	if err == nil && completion.ID() != id {
		err = fmt.Errorf("the completion has id %#x, not %#x", completion.ID(), id)
	}
	if err != nil {
		err = fmt.Errorf("%v: %w", command.Opcode(), err)
	}
	return completion, err
}

// demand runs one command that has to succeed.
func (s *session) demand(command nvme.Command) error {
	completion, err := s.exchange(command)
	if err == nil && completion.Status() != nvme.StatusSuccess {
		return legalFailure(&command, completion.Status())
	}
	return err
}

func legalFailure(command *nvme.Command, status nvme.Status) error {
	if opcode := command.Opcode(); opcode == nvme.OpFlush || opcode == nvme.OpDatasetManagement {
		return fmt.Errorf("a legal %v failed with %v", opcode, status)
	}
	return fmt.Errorf("a legal %v failed with %v, at LBA %d", command.Opcode(), status, command.LBA())
}

// demandAll submits the commands together. Each has to succeed, once, in any order.
func (s *session) demandAll(commands []nvme.Command) error {
	outstanding := map[nvme.CommandID]*nvme.Command{}
	for i := range commands {
		outstanding[s.submit(commands[i])] = &commands[i]
	}
	for len(outstanding) > 0 {
		completion, err := s.await()
		if err != nil {
			return fmt.Errorf("with %d of %d commands outstanding: %w", len(outstanding), len(commands), err)
		}
		command := outstanding[completion.ID()]
		if command == nil {
			return fmt.Errorf("a completion has id %#x, which is not outstanding", completion.ID())
		}
		if completion.Status() != nvme.StatusSuccess {
			return legalFailure(command, completion.Status())
		}
		delete(outstanding, completion.ID())
	}
	return nil
}

func (s *session) expectSilence() error {
	s.clock.Sleep(quietTime)
	if completion, arrived := s.host.Poll(); arrived {
		return fmt.Errorf("a completion with id %#x came while no command was outstanding", completion.ID())
	}
	return nil
}
