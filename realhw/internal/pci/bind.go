package pci

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// Bind gives a controller to vfio-pci, unless it has a [Controller.Refusal].
// Restore puts back the earlier driver and driver_override, even if the device
// was removed and found again since. It blocks while the device is open, so
// close that first. If Bind fails, it has already restored.
func (s System) Bind(address string) (restore func() error, err error) {
	c, err := s.Inspect(address)
	if err != nil {
		return nil, err
	}
	if err := c.Refusal(); err != nil {
		return nil, err
	}
	if c.Driver == VFIODriver {
		return func() error { return nil }, nil
	}
	if _, err := os.Stat(s.path("sys/bus/pci/drivers", VFIODriver)); err != nil {
		return nil, errors.New("the vfio-pci driver is not loaded; run: sudo modprobe vfio-pci")
	}
	override := readText(s.devicePath(c.BDF, "driver_override"))
	if override == "(null)" {
		override = ""
	}
	restore = func() error {
		// The override may name a driver other than the one that had the device.
		if err := errors.Join(s.moveToDriver(c.BDF, c.Driver), s.setOverride(c.BDF, override)); err != nil {
			return fmt.Errorf("give %s back to the driver %q: %w", c.BDF, c.Driver, err)
		}
		return nil
	}
	if err := s.setOverride(c.BDF, VFIODriver); err != nil {
		return nil, err // nothing has changed
	}
	if err := s.moveToDriver(c.BDF, VFIODriver); err != nil {
		return nil, errors.Join(fmt.Errorf("bind %s to vfio-pci: %w", c.BDF, err), restore())
	}
	return restore, nil
}

// moveToDriver leaves the device with the driver, or with none if that is "".
func (s System) moveToDriver(bdf, driver string) error {
	current := s.driverOf(bdf)
	if current == driver {
		return nil
	}
	if err := s.setOverride(bdf, driver); err != nil {
		return err
	}
	if current != "" {
		if err := writeLine(s.devicePath(bdf, "driver/unbind"), bdf); err != nil {
			return err
		}
	}
	if driver == "" {
		return nil
	}
	// Unlike drivers_probe, this waits for the driver and returns its error.
	return writeLine(s.path("sys/bus/pci/drivers", driver, "bind"), bdf)
}

func (s System) setOverride(bdf, driver string) error {
	return writeLine(s.devicePath(bdf, "driver_override"), driver)
}

const rescanPause = 250 * time.Millisecond

// Rediscover finds a controller again after it lost power, waiting until the
// context ends. The device must not be open. Another drive may now be at the
// address, so check the serial number; and Bind again, since the kernel gives a
// new device to its usual driver.
func (s System) Rediscover(ctx context.Context, address string) (Controller, error) {
	c, err := s.Inspect(address)
	if err == nil {
		// A slot without hot-plug keeps its old entry, whose BARs the drive forgot.
		if err = c.refusalFor(Kind.IsUse); err == nil {
			err = writeLine(s.devicePath(c.BDF, "remove"), "1")
		}
	}
	if err != nil && !errors.Is(err, ErrAbsent) {
		return Controller{}, err
	}
	for {
		if err := writeLine(s.path("sys/bus/pci/rescan"), "1"); err != nil {
			return Controller{}, err
		}
		if c, err = s.Inspect(address); !errors.Is(err, ErrAbsent) {
			return c, err
		}
		select {
		case <-ctx.Done():
			return Controller{}, fmt.Errorf("%w: the drive did not come back (%w); if its slot needs a reboot to find it again, use --write-until-cut and --verify-after-cut", err, context.Cause(ctx))
		case <-time.After(rescanPause):
		}
	}
}

// writeLine writes a line to a sysfs file, and never creates one.
func writeLine(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; run as root", err)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// IsLeavingVFIO reports whether the kernel has begun to take an open device from vfio-pci, and waits for it to be closed.
func (s System) IsLeavingVFIO(bdf string) bool { return s.driverOf(bdf) != VFIODriver }
