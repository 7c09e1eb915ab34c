package direct

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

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
