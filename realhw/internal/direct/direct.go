// Package direct reads and writes a drive one command at a time, through the fence and the bare
// adapter, with no mediator. It is for Doorbell's own I/O around a test: looking for volumes,
// reading logs, writing the guard blocks, timing commands, and reading back after a power cut.
package direct

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

const (
	// Two pages need no list, and are within every transfer limit.
	bufferPages = 2
	timeout     = 30 * time.Second
)

// Disk is an open namespace.
type Disk struct {
	*adapter.Adapter
	ctx     context.Context
	fence   *fence.Fence
	clock   device.Clock
	buffer  []byte
	address device.IOVA
	lastID  nvme.CommandID
	// lost is set once a command has gone unanswered. It may still be using the buffer, so no other is sent.
	lost error
}

// Open resets the controller and brings it up. The end of the context only stops the wait for a namespace that is not ready.
func Open(ctx context.Context, bus *fence.Fence, clock device.Clock, namespace nvme.Namespace) (*Disk, error) {
	controller, err := adapter.Open(bus, clock, adapter.Config{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	d := &Disk{Adapter: controller, ctx: ctx, fence: bus, clock: clock, buffer: device.NewPages(bufferPages)}
	if d.address, err = bus.Map(d.buffer, device.Read|device.Write); err != nil {
		return nil, errors.Join(err, controller.Close())
	}
	return d, nil
}

// Close halts the controller and unmaps the memory.
func (d *Disk) Close() error {
	if err := d.Adapter.Close(); err != nil {
		return err
	}
	return d.fence.Unmap(d.address)
}

// ReadAt reads whole blocks.
func (d *Disk) ReadAt(into []byte, offsetBytes int64) (int, error) {
	if err := d.Read(nvme.LBA(offsetBytes/int64(d.Geometry().BlockBytes)), into); err != nil {
		return 0, err
	}
	return len(into), nil
}

// Read fills whole blocks.
func (d *Disk) Read(lba nvme.LBA, into []byte) error { return d.transfer(nvme.OpRead, lba, into) }

// Write writes whole blocks.
func (d *Disk) Write(lba nvme.LBA, data []byte) error { return d.transfer(nvme.OpWrite, lba, data) }

// Flush makes all that was written durable.
func (d *Disk) Flush() error { return d.run(nvme.Command{}) }

func (d *Disk) transfer(opcode nvme.Opcode, lba nvme.LBA, data []byte) error {
	// NVMe stores the count less one, so a command for no whole block would be one for 65,536.
	if blockBytes := d.Geometry().BlockBytes; len(data)%blockBytes != 0 {
		return fmt.Errorf("%d bytes are not whole blocks of %d", len(data), blockBytes)
	}
	for len(data) > 0 && d.lost == nil {
		part := data[:min(len(data), len(d.buffer))]
		blocks := nvme.Blocks(len(part) / d.Geometry().BlockBytes)
		var command nvme.Command
		command.SetOpcode(opcode)
		command.SetLBA(lba)
		command.SetBlocks(blocks)
		command.SetPRP1(nvme.IOVA(d.address))
		if len(part) > device.PageBytes {
			command.SetPRP2(nvme.IOVA(d.address) + device.PageBytes)
		}
		// A read that moves no data must not return the last command's.
		if clear(d.buffer); opcode == nvme.OpWrite {
			copy(d.buffer, part)
		}
		if err := d.run(command); err != nil {
			return fmt.Errorf("at LBA %d: %w", lba, err)
		}
		if opcode == nvme.OpRead {
			copy(part, d.buffer)
		}
		data, lba = data[len(part):], lba+nvme.LBA(blocks)
	}
	return d.lost
}

// StatusError is a command that the drive failed.
type StatusError struct {
	Opcode nvme.Opcode
	Status nvme.Status
	// DoNotRetry is the completion's DNR bit.
	DoNotRetry bool
}

func (e *StatusError) Error() string { return fmt.Sprintf("a %v failed: %v", e.Opcode, e.Status) }

func (d *Disk) runOnce(command nvme.Command) error {
	if d.lost != nil {
		return d.lost
	}
	d.lastID = (d.lastID + 1) % 0xffff
	command.SetID(d.lastID)
	command.SetNamespace(d.Geometry().Namespace)
	d.Submit(&command)
	for deadline := d.clock.Now() + timeout; d.lost == nil; {
		late := d.clock.Now() > deadline
		switch completion, ok := d.Poll(); {
		case ok && completion.ID() != d.lastID:
			d.lost = fmt.Errorf("the drive completed command %d when only %d was outstanding", completion.ID(), d.lastID)
		case ok && completion.Status() != nvme.StatusSuccess:
			return &StatusError{command.Opcode(), completion.Status(), completion.DoNotRetry()}
		case ok:
			return nil
		case d.fence.Shut():
			d.lost = fmt.Errorf("the fence refused a %v", command.Opcode())
		case late:
			d.lost = fmt.Errorf("a %v got no answer in %v", command.Opcode(), timeout)
		}
	}
	return d.lost
}
