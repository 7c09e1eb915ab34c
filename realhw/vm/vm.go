// Package vm is the rig: a QEMU guest with a stock Linux kernel, an emulated
// IOMMU and emulated NVMe controllers, on which real VFIO can be tried with no
// drive and no root. The guest has no network, and runs in software emulation,
// so its timings say nothing about hardware.
//
// The guest's first program is the calling executable. That must call [Init]
// first thing in main or TestMain. [Run] then boots a guest, which runs the
// executable once for each command line and sends back what it printed.
//
// In the guest, wrap each drive's Bus in [Steady]. The host must be Linux on amd64.
//
// # How it works
//
// Run builds an initramfs that holds the executable, its libraries, the kernel modules and
// the input files. In the guest, process 1 loads the modules, runs the commands, and sends
// their output and files to the host as checksummed frames on a virtio serial port. A power
// cut is a SIGKILL of QEMU. A volatile drive is served to QEMU over NBD, by a server that
// holds back what was not flushed, so that the kill loses it.
//
// # Defects of QEMU 7.2 that matter here
//
//   - It ignores FUA.
//   - Rarely, its main loop sleeps through an idle guest's timer. The rig wakes it four times a second.
//   - A reset just after doorbells were rung can crash it. See [Steady].
//   - It fails a transfer of 1,024 pages that starts inside a page. See [Drive.TransferPages].
//   - A read into memory that the IOMMU blocks can report success. [Trace.Faults] still shows it.
//   - An address inside the controller's own BAR fails, so package vfio never hands one out.
package vm

import (
	"fmt"
	"io"
	"os"
	"time"
)

// Folders in the guest.
const (
	// InputFolder holds [Config.Files], and is where each command starts.
	InputFolder = "/in"
	// OutputFolder is emptied into [Result.Files] whenever a command ends or calls [SendFiles].
	OutputFolder = "/out"
	// ProgramFolder holds [Config.Programs].
	ProgramFolder = "/bin"
)

// KernelVariable names the environment variable that stands in for [Config.Kernel].
const KernelVariable = "DOORBELL_KERNEL"

// Config is one boot of a guest.
type Config struct {
	// Commands run in order, whatever their exit status.
	Commands []Command
	// Drives appear at [BDF](0), BDF(1) and so on, with no driver unless Modules has "nvme".
	Drives []Drive
	Files  []File
	// Programs are paths of the host's executables, which the guest gets with their libraries.
	Programs []string
	// Modules are loaded, with what they depend on, besides VFIO's: "nvme" and "ext4", say.
	// The path of a .ko file stands in for the kernel's own module of that name.
	Modules []string
	// Remote, if set, is a further PCI device. The guest then has no IOMMU and no VFIO.
	Remote *Remote
	// KernelArguments are added to the kernel's command line.
	KernelArguments []string
	// QEMU is the name or path of the emulator. "" means qemu-system-x86_64.
	QEMU string
	// Processors 0 means 1.
	Processors int
	// Kernel is a folder into which a kernel package was unpacked. Without it
	// or [KernelVariable], doorbell/kernel in the user's cache folder is tried,
	// then the installed kernels.
	Kernel string
	// MemoryMiB 0 means 512. Files in the guest take up its memory.
	MemoryMiB int
	// Timeout limits each command, and ProgressTimeout the time for which a command prints nothing, sends no
	// file and does not call [ReportProgress]. 0 is no limit, but if both are 0 then Timeout is 10 minutes.
	Timeout, ProgressTimeout time.Duration
	// OnFile, if set, gets each file as it arrives, in place of [Result.Files].
	OnFile func(File) error
	// AllowCut lets the guest call [RequestCut]. Otherwise that is an error.
	AllowCut bool
	// Trace fills in [Result.Trace].
	Trace bool
}

// Remote is a PCI device that the caller emulates, at [BDF](0). Both files are QEMU's ends of Unix socket pairs.
type Remote struct {
	// Device carries the protocol of QEMU's x-pci-proxy-dev.
	Device *os.File
	// Interrupts carries that of qtest, through which the caller can write an MSI.
	Interrupts *os.File
}

// Command is one run of the executable in the guest.
type Command struct {
	// Args does not include the program's name.
	Args []string
	// Env holds NAME=value pairs. Nothing comes from the host's environment.
	Env []string
	// Stdout and Stderr, if not nil, get a copy of the output as it arrives.
	Stdout, Stderr io.Writer `json:"-"`
}

// File is a file below [InputFolder] or [OutputFolder].
type File struct {
	// Name is relative, with slashes, and without "..".
	Name string
	Data []byte
}

// Result is what came out of a guest. It is at most 1 GiB.
type Result struct {
	// Outputs has an entry for each command that started.
	Outputs []Output
	Files   []File
	// Cut says that the run ended in a power cut.
	Cut bool
	// CacheDropped says that the cut dropped the cache of a [Drive.Volatile] that had been written to.
	CacheDropped bool
	Trace        Trace
	// Console is the end of what the guest's kernel and QEMU printed.
	Console string
}

// Interrupted is the exit status of a command that never ended.
const Interrupted = -1

// Output is what one command did.
type Output struct {
	Stdout, Stderr []byte
	// ExitStatus is 128+n after signal n, or [Interrupted].
	ExitStatus int
}

// MissingError says that this machine lacks something that the rig needs.
type MissingError struct {
	What string
	// Command is the shell command that gets it on Debian, if any can.
	Command string
}

func (e *MissingError) Error() string {
	if e.Command == "" {
		return "the QEMU rig needs " + e.What
	}
	return fmt.Sprintf("the QEMU rig needs %s; get it with: %s", e.What, e.Command)
}

// OptionError says that QEMU or the rig refuses an option of a [Drive], or that there is no such [Config.QEMU].
type OptionError struct{ Reason string }

func (e *OptionError) Error() string { return e.Reason }

// GuestError says that a guest panicked, hung, or otherwise did not finish.
type GuestError struct {
	// Cause wraps [os.ErrDeadlineExceeded] for a hang.
	Cause error
	// Console is [Result.Console].
	Console string
}

func (e *GuestError) Error() string {
	return fmt.Sprintf("the guest did not finish: %v\nits console ends:\n%s", e.Cause, e.Console)
}

func (e *GuestError) Unwrap() error { return e.Cause }
