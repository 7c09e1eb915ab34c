package realhw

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

const (
	vfioDriver = "vfio-pci"
	// returnPatience is how long a drive may take to come back after a power cut.
	returnPatience = 2 * time.Minute
)

// connection is the hold on a controller.
type connection struct {
	target *Target
	bus    device.Bus
	device *vfio.Device
	// controller is as it was when it was last taken, and namespaces are those that the nvme driver showed at first.
	controller pci.Controller
	namespaces []Namespace
	// restore gives the controller back to the driver that had it at first.
	restore func() error
}

func (c *connection) open() error {
	if strings.TrimSpace(c.target.Serial) == "" {
		return errors.New("this destroys data: confirm by giving the drive's serial number (--serial), which `doorbell hw list` shows")
	}
	if c.target.Bus != nil {
		c.bus = c.target.Bus
		return nil
	}
	controller, err := pci.Local.Inspect(c.target.Device)
	if errors.Is(err, pci.ErrAbsent) {
		return unavailable(err)
	} else if err != nil {
		return err
	}
	c.namespaces = namespacesOf(controller)
	return c.take(controller)
}

// take refuses all that can be refused before the controller is taken from its driver.
func (c *connection) take(controller pci.Controller) (err error) {
	if controller.Serial != "" {
		if err := c.checkSerial(controller.Serial); err != nil {
			return err
		}
	}
	if err := controller.Refusal(); err != nil {
		if slices.ContainsFunc(controller.Obstacles, func(o pci.Obstacle) bool { return o.Kind.IsUse() }) {
			return err
		}
		return unavailable(err)
	}
	// If sysfs has no serial number, the user's stands in until the drive confirms it.
	c.controller = controller
	if err := c.refuseOtherPorts(""); err != nil {
		return err
	}
	if controller.Driver != vfioDriver {
		if !c.target.Bind {
			return unavailable(fmt.Errorf("%s is not bound to %s; add --bind to have it bound for this run", controller.BDF, vfioDriver))
		}
		restore, err := pci.Local.Bind(controller.BDF)
		if err != nil {
			return unavailable(err)
		}
		if c.restore == nil {
			c.restore = restore
		}
	}
	if c.device, err = vfio.Open(controller.BDF); err != nil {
		return unavailable(err)
	}
	if c.bus = c.device; vm.InGuest() {
		c.bus = vm.Steady(c.device)
	}
	return nil
}

// refuseOtherPorts fails if the drive is in use through another controller of its serial number, or of that subsystem.
func (c *connection) refuseOtherPorts(subsystem string) error {
	if c.target.Bus != nil {
		return nil
	}
	return pci.Local.InUse(c.controller, pci.Drive{Serial: c.target.Serial, Subsystem: subsystem})
}

// checkSerial does not quote the right one, which would only be pasted in.
func (c *connection) checkSerial(found string) error {
	if strings.TrimSpace(found) != strings.TrimSpace(c.target.Serial) {
		return fmt.Errorf("the drive at %s does not have the serial number %q, so it is left alone", c.target.Device, c.target.Serial)
	}
	return nil
}

// reopen finds the controller again after a power cut.
func (c *connection) reopen(ctx context.Context) error {
	if c.target.Bus != nil {
		return nil
	}
	if err := c.closeDevice(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, returnPatience)
	defer cancel()
	controller, err := pci.Local.Rediscover(ctx, c.target.Device)
	if err != nil {
		return err
	}
	return c.take(controller)
}

func (c *connection) isWantedBack() bool {
	return c.device != nil && pci.Local.IsLeavingVFIO(c.controller.BDF)
}

func (c *connection) closeDevice() (err error) {
	if c.device != nil {
		err = c.device.Close()
		c.device, c.bus = nil, nil
	}
	return err
}

// close may be called more than once.
func (c *connection) close() error {
	err := c.closeDevice()
	if c.restore != nil {
		err = errors.Join(err, c.restore())
		c.restore = nil
	}
	return err
}
