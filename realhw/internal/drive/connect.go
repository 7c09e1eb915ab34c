package drive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/realhw/internal/pci"
	"github.com/doorbell/doorbell/realhw/vfio"
	"github.com/doorbell/doorbell/realhw/vm"
)

// reconnectTimeout is how long a drive may take to come back after a power cut.
const reconnectTimeout = 2 * time.Minute

// connection is this process's hold on the controller. With Target.Bus, only bus is set.
type connection struct {
	bus    device.Bus
	device *vfio.Device
	// controller is as sysfs showed it at the latest connection.
	controller pci.Controller
	// namespaces are those that the kernel's nvme driver showed at the first.
	namespaces []pci.Namespace
	// restoreDriver gives the controller back to the kernel driver that had it at first.
	restoreDriver func() error
}

func (d *Drive) connect() error {
	if strings.TrimSpace(d.target.Serial) == "" {
		return errors.New("this destroys data: confirm by giving the drive's serial number (--serial), which `doorbell hw list` shows")
	}
	if d.target.Bus != nil {
		d.bus = d.target.Bus
		return nil
	}
	controller, err := pci.Local.Inspect(d.target.Device)
	if errors.Is(err, pci.ErrAbsent) {
		return UnavailableError{fmt.Errorf("%w; `doorbell hw list` shows the addresses of the NVMe controllers", err)}
	} else if err != nil {
		return err
	}
	d.namespaces = controller.Namespaces
	return d.takeController(controller)
}

// takeController makes every refusal that sysfs allows before it takes the controller from its kernel driver.
func (d *Drive) takeController(controller pci.Controller) (err error) {
	if controller.Serial != "" {
		if err := d.checkSerial(controller.Serial); err != nil {
			return err
		}
	}
	if err := controller.Refusal(); err != nil {
		if slices.ContainsFunc(controller.Obstacles, func(o pci.Obstacle) bool { return o.Kind.IsUse() }) {
			return err
		}
		return UnavailableError{err}
	}
	// If sysfs has no serial number, the user's stands in until the drive confirms it.
	d.controller = controller
	if err := d.checkOtherPorts(""); err != nil {
		return err
	}
	if controller.Driver != pci.VFIODriver {
		if !d.target.Bind {
			return UnavailableError{fmt.Errorf("%s is not bound to vfio-pci; add --bind to have it bound for this run", controller.BDF)}
		}
		restore, err := pci.Local.Bind(controller.BDF)
		if err != nil {
			return UnavailableError{err}
		}
		if d.restoreDriver == nil {
			d.restoreDriver = restore
		}
	}
	if d.device, err = vfio.Open(controller.BDF); err != nil {
		return UnavailableError{err}
	}
	if d.bus = d.device; vm.InGuest() {
		d.bus = vm.Steady(d.device)
	}
	return nil
}

// checkOtherPorts fails if the drive is in use through another controller with its serial number, or of the given subsystem.
func (d *Drive) checkOtherPorts(subsystem string) error {
	if d.target.Bus != nil {
		return nil
	}
	return pci.Local.InUse(d.controller, pci.Identity{Serial: d.target.Serial, Subsystem: subsystem})
}

// checkSerial leaves the right serial number out of its error. A user at the wrong drive would just paste it in.
func (d *Drive) checkSerial(found string) error {
	if strings.TrimSpace(found) != strings.TrimSpace(d.target.Serial) {
		return fmt.Errorf("the drive at %s does not have the serial number %q, so it is left alone; check --device and --serial against the drive's label",
			d.target.Device, d.target.Serial)
	}
	return nil
}

// rediscover finds the controller again after a power cut.
func (d *Drive) rediscover() error {
	if err := d.Disconnect(); err != nil || d.target.Bus != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(d.ctx, reconnectTimeout)
	defer cancel()
	controller, err := pci.Local.Rediscover(ctx, d.target.Device)
	if err != nil {
		return err
	}
	return d.takeController(controller)
}

// KernelIsRemoving reports whether the kernel has begun to remove the device, and is waiting for us to close it.
func (d *Drive) KernelIsRemoving() bool {
	return d.device != nil && pci.Local.IsLeavingVFIO(d.controller.BDF)
}

// Disconnect closes the device. Another drive may be at its address afterwards, so the fence goes too.
func (d *Drive) Disconnect() (err error) {
	d.Fence = nil
	if d.device != nil {
		err = d.device.Close()
		d.device, d.bus = nil, nil
	}
	return err
}

func (d *Drive) release() error {
	err := d.Disconnect()
	if d.restoreDriver != nil {
		err = errors.Join(err, d.restoreDriver())
	}
	return err
}
