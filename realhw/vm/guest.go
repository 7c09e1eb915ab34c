//go:build linux

package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// guestVariable comes from the kernel's command line.
	guestVariable = "DOORBELL_RIG_GUEST"
	planPath      = "/rig/plan.json"
	cutPath       = "/rig/cut"
	sendPath      = "/rig/send"
	sentPath      = "/rig/sent"
	progressPath  = "/rig/progress"
	programPath   = "/init"
	libraryFolder = "/lib"

	deviceTimeout = 30 * time.Second
)

// bootPlan is what the host tells the guest to do.
type bootPlan struct {
	// Modules are paths, in the order of loading.
	Modules []string
	// Disks is how many namespaces the nvme driver will find, counted once for each port.
	Disks    int
	Commands []Command
}

// InGuest reports whether this process runs in the rig's guest.
func InGuest() bool {
	if os.Getenv(guestVariable) != "1" {
		return false
	}
	_, err := os.Stat(planPath)
	return err == nil
}

// Init returns at once, except in process 1 of the rig's guest. There it sets
// the system up, runs the commands as its children, and never returns.
func Init() {
	if os.Getpid() != 1 || !InGuest() {
		return
	}
	if err := serveHost(); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		// The console is slow, and the reset would cut it short.
		_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1)
		_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	}
	for {
		time.Sleep(time.Hour) // until the host ends QEMU
	}
}

// RequestCut asks the host to cut the power, and returns without waiting, so
// that the cut interrupts whatever the guest does next. Everything printed before
// the call reaches the host. Of later output, some first part does.
func RequestCut() error { return askHost(askCut) }

// StallDrives asks the host that each [Drive.Volatile] complete no more commands, and returns without
// waiting. Their queues can then be filled, for a cut to meet. Only [RequestCut] can follow.
func StallDrives() error { return askHost(askStall) }

func askHost(request byte) error {
	if !InGuest() {
		return errors.New("only the rig's guest can ask for a power cut")
	}
	return os.WriteFile(cutPath, []byte{request}, 0)
}

// ReportProgress tells the host that a command which prints nothing is not stuck. Outside the guest it does nothing.
func ReportProgress() {
	if InGuest() {
		_ = os.WriteFile(progressPath, []byte{1}, 0) // at worst the host gives the guest up
	}
}

// SendFiles moves the files of [OutputFolder] to the host, and returns once they have left the guest.
// Nothing may write to that folder meanwhile.
func SendFiles() error {
	if !InGuest() {
		return errors.New("only the rig's guest can send files")
	}
	sent, err := os.Open(sentPath)
	if err != nil {
		return err
	}
	defer sent.Close()
	if err = os.WriteFile(sendPath, []byte{1}, 0); err == nil {
		_, err = sent.Read(make([]byte, 1))
	}
	return err
}

func serveHost() error {
	p, err := startSystem()
	if err != nil {
		return err
	}
	r, err := newRelay()
	if err != nil {
		return err
	}
	for _, command := range p.Commands {
		if err := r.run(command); err != nil {
			return err
		}
	}
	return r.send(frameDone, nil)
}

func startSystem() (p bootPlan, err error) {
	text, err := os.ReadFile(planPath)
	if err == nil {
		err = json.Unmarshal(text, &p)
	}
	if err != nil {
		return p, err
	}
	for _, mount := range [][2]string{{"devtmpfs", "/dev"}, {"proc", "/proc"}, {"sysfs", "/sys"}} {
		if err := unix.Mount(mount[0], mount[1], mount[0], 0, ""); err != nil {
			return p, fmt.Errorf("mount %s: %w", mount[1], err)
		}
	}
	for _, path := range p.Modules {
		image, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(image, "")
		}
		if err != nil {
			return p, fmt.Errorf("load %s: %w", path, err)
		}
	}
	_, err = awaitNodes("/sys/class/nvme/*/nvme*n*", p.Disks)
	return p, err
}

// awaitNodes waits for drivers that find their devices in the background.
func awaitNodes(pattern string, count int) ([]string, error) {
	for deadline := time.Now().Add(deviceTimeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if found, err := filepath.Glob(pattern); err != nil || len(found) >= count {
			return found, err
		}
	}
	return nil, fmt.Errorf("fewer than %d of %s after %v", count, pattern, deviceTimeout)
}
