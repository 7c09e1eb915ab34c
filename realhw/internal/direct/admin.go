package direct

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// Query sends an admin command that returns up to a page of data, such as Identify.
// It always returns a whole page. A status other than success is an error.
func Query(controller *adapter.Adapter, opcode nvme.Opcode, namespace nvme.Namespace, dword10 uint32) ([]byte, error) {
	var reply [nvme.IdentifyBytes]byte
	err := admin(controller, opcode, namespace, dword10, &reply)
	return reply[:], err
}

func admin(controller *adapter.Adapter, opcode nvme.Opcode, namespace nvme.Namespace, dword10 uint32, reply *[nvme.IdentifyBytes]byte) error {
	var command nvme.Command
	command.SetOpcode(opcode)
	command.SetNamespace(namespace)
	command.SetDword(10, dword10)
	completion, err := controller.Admin(command, reply)
	if err == nil && completion.Status() != nvme.StatusSuccess {
		err = fmt.Errorf("the drive answered admin command %#02x (dword 10 = %#x) with %v", uint8(opcode), dword10, completion.Status())
	}
	return err
}

const (
	ccNormalShutdown     = 1 << 14
	cstsShutdown         = 3 << 2
	cstsShutdownComplete = 2 << 2
	shutdownTimeout      = 60 * time.Second
	shutdownPause        = time.Millisecond
)

// Shutdown tells the controller that its power may go, and waits until it has made everything
// durable. A drive that loses power without this counts an unsafe shutdown. Only Close may follow.
func (d *Disk) Shutdown() error {
	if d.lost != nil {
		return errors.Join(errors.New("a shutdown needs a controller that is idle"), d.lost)
	}
	// NVMe asks for the I/O queues to go first, the submission queue before the other.
	for _, opcode := range [...]nvme.Opcode{nvme.AdminDeleteSQ, nvme.AdminDeleteCQ} {
		if err := admin(d.Adapter, opcode, 0, buswatch.IOQueue, nil); err != nil {
			return fmt.Errorf("deleting a queue: %w", err)
		}
	}
	d.fence.WriteRegister(nvme.RegCC, nvme.CCEntrySizes|nvme.CCEnable|ccNormalShutdown)
	for deadline := d.clock.Now() + shutdownTimeout; ; d.clock.Sleep(shutdownPause) {
		late := d.clock.Now() >= deadline
		switch status := d.fence.ReadRegister(nvme.RegCSTS); {
		case status&cstsShutdown == cstsShutdownComplete:
			return nil
		case late || status&nvme.CSTSFatal != 0:
			return fmt.Errorf("the shutdown did not complete: CSTS is %#x", status)
		}
	}
}
