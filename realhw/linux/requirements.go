package linux

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/realhw/vm"
)

// findRequirements fills in what every boot's guest has.
func (r *run) findRequirements() error {
	r.guest = vm.Config{
		QEMU: r.QEMU, Kernel: r.Kernel, Processors: r.Processors, ProgressTimeout: r.ProgressTimeout,
		Modules: []string{"ext4"}, OnFile: r.saveGuestFile,
	}
	if len(r.Modules) == 0 {
		r.guest.Modules = append(r.guest.Modules, "nvme")
	}
	for _, name := range r.Programs {
		path, err := findProgram(name)
		if err != nil {
			return err
		}
		r.guest.Programs = append(r.guest.Programs, path)
	}
	for _, p := range []struct {
		name, debianPackage string
		isNeeded            bool
	}{{"mke2fs", "e2fsprogs", r.Script == ""}, {"e2fsck", "e2fsprogs", r.Script == ""}, {"busybox", "busybox", r.Script != ""}, {"nvme", "nvme-cli", false}} {
		switch path, err := findProgram(p.name); {
		case err == nil && (p.name != "busybox" || p.isNeeded):
			r.guest.Programs, r.plan.HasNVMeCLI = append(r.guest.Programs, path), p.name == "nvme"
		case p.isNeeded:
			return &vm.MissingError{What: p.name, Command: "sudo apt-get install " + p.debianPackage}
		}
	}
	// The part past 3 GiB lies at addresses past 32 bits, and Linux uses it first. Only what is used takes the host's memory.
	r.guest.MemoryMiB = 3<<10 + 512
	if !r.QEMUController {
		r.guest.Remote = new(vm.Remote)
	}
	if err := vm.Check(r.guest); err != nil || len(r.Modules) == 0 {
		return err
	}
	// The kernel is there, so what is missing now is the user's mistake.
	r.guest.Modules = slices.Concat(r.Modules, r.guest.Modules)
	if missing, isMissing := errors.AsType[*vm.MissingError](vm.Check(r.guest)); isMissing {
		return fmt.Errorf("each of the modules %q must be one of the kernel's, or a .ko file; there is not %s", r.Modules, missing.What)
	}
	return nil
}

// findProgram also looks where Debian keeps the tools that are not on a user's PATH.
func findProgram(name string) (path string, err error) {
	path, err = exec.LookPath(name)
	for _, folder := range []string{"/usr/sbin", "/sbin"} {
		if err != nil && name == filepath.Base(name) {
			if found, otherErr := exec.LookPath(filepath.Join(folder, name)); otherErr == nil {
				return found, nil
			}
		}
	}
	return path, err
}
