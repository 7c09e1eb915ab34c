//go:build linux

package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/doorbell/doorbell/device/nvme"
)

const (
	qemuProgram = "qemu-system-x86_64"
	// These lie in the folder that QEMU runs in, so its options need no quoting.
	kernelFile    = "kernel"
	initramfsFile = "initramfs"
	traceFile     = "trace"
)

// Check returns a [MissingError] if this machine lacks something that Run needs, or an [OptionError] that shows without a boot.
func Check(config Config) error {
	for _, drive := range config.Drives {
		if err := drive.checkOptions(); err != nil {
			return err
		}
	}
	_, _, err := findRequirements(config)
	return err
}

func findRequirements(config Config) (qemu string, k kernel, err error) {
	if runtime.GOARCH != "amd64" {
		return "", k, &MissingError{What: "Linux on amd64, not on " + runtime.GOARCH}
	}
	switch qemu, err = exec.LookPath(cmp.Or(config.QEMU, qemuProgram)); {
	case err != nil && config.QEMU != "":
		return "", k, &OptionError{fmt.Sprintf("QEMU cannot be run: %v", err)}
	case err != nil:
		return "", k, &MissingError{What: qemuProgram, Command: "sudo apt-get install qemu-system-x86"}
	}
	// QEMU runs in a folder of its own.
	if qemu, err = filepath.Abs(qemu); err != nil {
		return "", k, err
	}
	modules := slices.Concat(channelModules, vfioModules, config.Modules)
	if config.Remote != nil {
		modules = slices.Concat(channelModules, config.Modules)
	}
	k, err = findKernel(config.Kernel, modules)
	return qemu, k, err
}

// Run boots a guest and returns once QEMU has exited. A nil error means that
// every command ran to its end, with whatever exit status, or that the guest
// asked for a cut and got it. Anything else that the guest does is a
// [GuestError], and the Result then holds what had arrived. When the context
// ends, QEMU is killed and Run returns the context's cause.
func Run(ctx context.Context, config Config) (result Result, err error) {
	qemu, k, err := findRequirements(config)
	if err != nil {
		return Result{}, err
	}
	if len(config.Drives) > maxDrives {
		return Result{}, fmt.Errorf("the rig takes at most %d drives, not %d", maxDrives, len(config.Drives))
	}
	if config.Remote != nil && len(config.Drives) > 0 {
		return Result{}, errors.New("a guest with a remote device takes no drive")
	}
	folder, err := os.MkdirTemp("", "doorbell-vm-")
	if err != nil {
		return Result{}, &MissingError{What: fmt.Sprintf("a temporary folder, as TMPDIR names it (%v)", err)}
	}
	m := &machine{config: config, qemu: qemu, folder: folder, arguments: baseArguments(config)}
	defer func() { err = errors.Join(err, m.cleanUp()) }()
	for index, drive := range config.Drives {
		if err := m.addDrive(index, drive); err != nil {
			return Result{}, fmt.Errorf("drive %d: %w", index, err)
		}
	}
	if err := m.addSystem(k); err != nil {
		return Result{}, err
	}
	result, err = m.boot(ctx)
	result.CacheDropped = result.Cut && m.cacheUsed.Load()
	if config.Trace {
		var unread error
		result.Trace, unread = m.readTrace()
		err = cmp.Or(err, unread)
	}
	return result, err
}

// machine is all that one run of QEMU needs on the host.
type machine struct {
	config       Config
	qemu, folder string
	arguments    []string
	// servers stop the NBD servers of volatile drives.
	servers []func() error
	// cacheUsed says that one of them has been written to.
	cacheUsed atomic.Bool
	// stalled keeps them from answering.
	stalled atomic.Bool
}

func (m *machine) addDrive(index int, drive Drive) error {
	if err := drive.prepare(index); err != nil {
		return err
	}
	m.arguments = append(m.arguments, drive.controllerArguments(index)...)
	if err := m.addNamespace(index, fmt.Sprint(index), drive); err != nil {
		return err
	}
	taken := []nvme.Namespace{drive.Namespace}
	for _, more := range drive.MoreNamespaces {
		if more.Namespace == 0 || slices.Contains(taken, more.Namespace) {
			return errors.New("each further namespace needs an id of its own")
		}
		taken = append(taken, more.Namespace)
		err := more.prepare(index)
		if err == nil {
			err = m.addNamespace(index, fmt.Sprint(index, "-", more.Namespace), more)
		}
		if err != nil {
			return fmt.Errorf("namespace %d: %w", more.Namespace, err)
		}
	}
	return nil
}

func (m *machine) addNamespace(index int, name string, drive Drive) error {
	if drive.Volatile {
		drive.Socket = "nbd" + name
		stop, err := serveVolatile(drive.Image, filepath.Join(m.folder, drive.Socket), &m.cacheUsed, &m.stalled)
		if err != nil {
			return err
		}
		m.servers = append(m.servers, stop)
	}
	arguments, err := drive.namespaceArguments(index, name)
	m.arguments = append(m.arguments, arguments...)
	return err
}

func (m *machine) addSystem(k kernel) error {
	initramfs, err := buildInitramfs(m.config, k.modules)
	if err != nil {
		return err
	}
	image, err := bootImage(k.image)
	if err != nil {
		return err
	}
	return errors.Join(
		os.Symlink(image, filepath.Join(m.folder, kernelFile)),
		os.WriteFile(filepath.Join(m.folder, initramfsFile), initramfs, 0o600))
}

func (m *machine) readTrace() (Trace, error) {
	file, err := os.Open(filepath.Join(m.folder, traceFile))
	if err != nil {
		return Trace{}, err
	}
	defer file.Close()
	return parseTrace(file)
}

func (m *machine) cleanUp() (failures error) {
	for _, stop := range m.servers {
		failures = errors.Join(failures, stop())
	}
	return errors.Join(failures, os.RemoveAll(m.folder))
}
