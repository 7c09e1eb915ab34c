package adapter

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
)

const adminTimeout = 60 * time.Second

// Admin sends one admin command, with an id of the adapter's, and waits for it.
// If reply is not nil, PRP1 is pointed at a page of the adapter's, and reply
// receives that page. Nothing else about the command is checked.
//
// A failing status is not an error; it is in the completion. After an error the
// command may still run, and Admin refuses others until Disable and Enable.
func (a *Adapter) Admin(command nvme.Command, reply *[nvme.IdentifyBytes]byte) (nvme.Completion, error) {
	if a.state != running {
		return nvme.Completion{}, errors.New("adapter: Admin on a controller that is not enabled")
	}
	return a.exchange(command, reply)
}

func (a *Adapter) exchange(command nvme.Command, reply *[nvme.IdentifyBytes]byte) (nvme.Completion, error) {
	if a.admin.outstanding != 0 {
		return nvme.Completion{}, errors.New("adapter: an earlier admin command never completed; reset the controller")
	}
	// FFFFh means "no command" in the controller's error log.
	a.adminID = (a.adminID + 1) % 0xffff
	command.SetID(a.adminID)
	if reply != nil {
		clear(a.reply.memory)
		command.SetPRP1(a.reply.address)
	}
	a.admin.enqueue(&command)
	a.admin.ring(a.bus)
	completion, err := a.awaitAdmin()
	if err != nil {
		a.admin.outstanding = 1
		return nvme.Completion{}, fmt.Errorf("adapter: admin command %#02x: %w", uint8(command.Opcode()), err)
	}
	if reply != nil {
		copy(reply[:], a.reply.memory)
	}
	return completion, nil
}

func (a *Adapter) awaitAdmin() (completion nvme.Completion, err error) {
	var arrived, fatal bool
	a.await(adminTimeout, func() bool {
		completion, arrived = a.admin.poll(a.bus)
		fatal = !arrived && a.Fatal()
		return arrived || fatal
	})
	switch {
	case fatal:
		err = errors.New("the controller reported a fatal status")
	case !arrived:
		err = fmt.Errorf("no completion after %v", adminTimeout)
	case completion.ID() != a.adminID:
		err = fmt.Errorf("the completion has id %d, not %d", completion.ID(), a.adminID)
	}
	return completion, err
}

// demand sends an admin command that has to succeed.
func (a *Adapter) demand(purpose string, command nvme.Command, reply *[nvme.IdentifyBytes]byte) error {
	completion, err := a.exchange(command, reply)
	if err == nil && completion.Status() != nvme.StatusSuccess {
		return fmt.Errorf("adapter: %s: the controller answered %v", purpose, completion.Status())
	}
	return err
}

// createQueues gives the I/O queue pair to a controller that has just started.
func (a *Adapter) createQueues() error {
	a.io.empty()
	// The counts in dword 11 are 0's-based: this asks for one queue of each kind.
	reserve := adminCommand(nvme.AdminSetFeatures, nvme.FeatureQueues, 0)
	if err := a.demand("reserve a queue pair", reserve, nil); err != nil {
		return err
	}
	sizeAndID := uint32(a.io.entries-1)<<16 | ioQueue
	create := adminCommand(nvme.AdminCreateCQ, sizeAndID, nvme.QueueContiguous)
	create.SetPRP1(a.io.completions.address)
	if err := a.demand("create the completion queue", create, nil); err != nil {
		return err
	}
	create = adminCommand(nvme.AdminCreateSQ, sizeAndID, ioQueue<<16|nvme.QueueContiguous)
	create.SetPRP1(a.io.commands.address)
	if err := a.demand("create the submission queue", create, nil); err != nil {
		return err
	}
	a.state = running
	return nil
}

func adminCommand(opcode nvme.Opcode, dword10, dword11 uint32) (command nvme.Command) {
	command.SetOpcode(opcode)
	command.SetDword(10, dword10)
	command.SetDword(11, dword11)
	return command
}
