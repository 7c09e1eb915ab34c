package adapter

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	ccNormalShutdown     = 1 << 14
	cstsShutdown         = 3 << 2
	cstsShutdownComplete = 2 << 2
	shutdownTimeout      = 60 * time.Second
)

// Shutdown tells the controller that its power may go, waits until it has made
// everything durable, and then does what Close does, even after an error. A
// drive that loses power without this counts an unsafe shutdown. It can take
// seconds, so it is for the last use of a drive, with no command outstanding.
func (a *Adapter) Shutdown() error {
	return errors.Join(a.notifyShutdown(), a.Close())
}

func (a *Adapter) notifyShutdown() error {
	if a.state != running || a.io.outstanding+a.admin.outstanding != 0 {
		return errors.New("adapter: Shutdown needs a controller that is enabled and idle")
	}
	// NVMe asks for the I/O queues to go first, the submission queue before the other.
	for _, opcode := range [...]nvme.Opcode{nvme.AdminDeleteSQ, nvme.AdminDeleteCQ} {
		if err := a.demand("delete a queue", adminCommand(opcode, ioQueue, 0), nil); err != nil {
			return err
		}
	}
	a.bus.WriteRegister(nvme.RegCC, nvme.CCEntrySizes|nvme.CCEnable|ccNormalShutdown)
	var status uint32
	a.await(shutdownTimeout, func() bool {
		status = a.bus.ReadRegister(nvme.RegCSTS)
		return status&cstsShutdown == cstsShutdownComplete || status&nvme.CSTSFatal != 0
	})
	if status&cstsShutdown != cstsShutdownComplete {
		return fmt.Errorf("adapter: the shutdown did not complete: CSTS is %#x", status)
	}
	return nil
}
