//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/realhw/vm"
)

// In the rig's guest this executable runs no test. It is doorbell, with a few
// chores besides. So nothing in this file can touch a device of the host.
func init() {
	if !vm.InGuest() {
		return
	}
	vm.Init()
	chore, known := guestChores[os.Args[1]]
	if !known {
		main()
	}
	if err := chore(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(99)
	}
	os.Exit(0)
}

var guestChores = map[string]func(args []string) error{
	"occupy":     occupyDrives,
	"settle":     func([]string) error { _, err := diskOf(scratchDrive); return err },
	"interrupt":  interruptAmongSeeds,
	"use-disk":   useDisk,
	"use-export": useExport,
	"live-story": tellStoryInGuest,
	"live-kill":  killInGuest,
	"mount":      mountThrough,
	"unmount":    func([]string) error { return unix.Unmount("/tmp", 0) },
	"loop":       loopOver,
	"job":        runAsJob,
	"bind":       bindByHand,
	"rerun":      rerunFirstFinding,
	"have-sh":    func([]string) error { return os.Symlink("/init", "/sh") },
	// The guest's sh is this executable too, and knows only these commands.
	"-c": func(args []string) error { return cutCommands[args[0]]() },
}

var cutCommands = map[string]func() error{
	"drop-off": dropOffTheBus,
	"ctrl-c":   pressCtrlC,
	"nothing":  func() error { return nil },
	// As with a slot's power file, the write returns only when VFIO's user has let go.
	"remove": func() error { return os.WriteFile(inSysfs(scratchDrive, "remove"), []byte("1"), 0) },
}

// The drives of the guest.
const (
	scratchDrive = iota
	mountedDrive
	swapDrive
	heldDrive
	formattedDrive
	metadataDrive
	protectedDrive
	driverlessDrive
)

func inSysfs(drive int, name string) string {
	return filepath.Join("/sys/bus/pci/devices", vm.BDF(drive), name)
}

// diskOf waits for the nvme driver to show a drive's disk, and returns its folder in sysfs.
func diskOf(drive int) (string, error) {
	for range 6000 {
		if found, _ := filepath.Glob(inSysfs(drive, "nvme/*/nvme*n1")); len(found) == 1 {
			if _, err := os.Stat("/dev/" + filepath.Base(found[0])); err == nil {
				return found[0], nil
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	return "", fmt.Errorf("drive %d has no disk", drive)
}

func occupyDrives([]string) error {
	mounted, mountedErr := diskOf(mountedDrive)
	swap, swapErr := diskOf(swapDrive)
	held, heldErr := diskOf(heldDrive)
	heldNumber, err := os.ReadFile(held + "/dev")
	if err = errors.Join(mountedErr, swapErr, heldErr, err); err != nil {
		return err
	}
	swapNode := []byte("/dev/" + filepath.Base(swap) + "\x00")
	if _, _, errno := unix.Syscall(unix.SYS_SWAPON, uintptr(unsafe.Pointer(&swapNode[0])), 0, 0); errno != 0 {
		return fmt.Errorf("swapon: %w", errno)
	}
	return errors.Join(
		unix.Mount("/dev/"+filepath.Base(mounted), "/tmp", "ext4", unix.MS_RDONLY, ""),
		// An md array with no superblock holds its member and writes nothing.
		os.WriteFile("/sys/module/md_mod/parameters/new_array", []byte("md0"), 0),
		os.WriteFile("/sys/block/md0/md/metadata_version", []byte("none"), 0),
		os.WriteFile("/sys/block/md0/md/new_dev", heldNumber, 0),
		os.WriteFile(inSysfs(driverlessDrive, "driver/unbind"), []byte(vm.BDF(driverlessDrive)), 0),
	)
}

// mountThrough mounts the disk that the controller at an address leads to.
func mountThrough(args []string) (err error) {
	paths, _ := filepath.Glob(filepath.Join("/sys/bus/pci/devices", args[0], "nvme/*/nvme*n1"))
	if len(paths) != 1 {
		return fmt.Errorf("its disks are %q", paths)
	}
	node := "/dev/" + regexp.MustCompile(`c\d+`).ReplaceAllString(filepath.Base(paths[0]), "")
	for range 6000 {
		if err = unix.Mount(node, "/tmp", "ext4", unix.MS_RDONLY, ""); err != unix.ENOENT {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// loopOver puts a loop device over a drive's disk, which takes no exclusive claim.
func loopOver(args []string) error {
	drive, _ := strconv.Atoi(args[0])
	folder, err := diskOf(drive)
	if err != nil {
		return err
	}
	disk, diskErr := os.Open("/dev/" + filepath.Base(folder))
	loop, err := os.Open("/dev/loop0")
	if err = errors.Join(diskErr, err); err != nil {
		return err
	}
	return errors.Join(unix.IoctlSetInt(int(loop.Fd()), unix.LOOP_SET_FD, int(disk.Fd())), disk.Close(), loop.Close())
}

// runAsJob runs doorbell in a process group of its own, as a shell does, and exits as it does.
func runAsJob(args []string) error {
	child := exec.Command("/init", args...)
	child.Stdout, child.Stderr, child.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	_ = child.Run() // the status says it all
	os.Exit(child.ProcessState.ExitCode())
	return nil
}

// pressCtrlC is a cut command during which the terminal signals doorbell's group.
func pressCtrlC() error {
	err := unix.Kill(-os.Getppid(), unix.SIGINT)
	time.Sleep(100 * time.Millisecond)
	fmt.Fprintln(os.Stderr, "the power is back")
	return err
}

func bindByHand(args []string) error {
	folder := filepath.Join("/sys/bus/pci/devices", args[0])
	return errors.Join(
		os.WriteFile(folder+"/driver_override", []byte("vfio-pci"), 0),
		os.WriteFile(folder+"/driver/unbind", []byte(args[0]), 0),
		os.WriteFile("/sys/bus/pci/drivers_probe", []byte(args[0]), 0),
	)
}

// interruptAmongSeeds runs doorbell, gives it a Ctrl-C while vfio-pci has the drive, and exits as it does.
func interruptAmongSeeds(args []string) error {
	child := exec.Command("/init", args...)
	child.Stdout = os.Stdout
	progress, err := child.StderrPipe()
	if err = errors.Join(err, child.Start()); err != nil {
		return err
	}
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if fmt.Fprintln(os.Stderr, lines.Text()); strings.Contains(lines.Text(), "seeds from") {
			time.Sleep(100 * time.Millisecond)
			driver, _ := os.Readlink(inSysfs(scratchDrive, "driver"))
			fmt.Fprintln(os.Stderr, "interrupting under", filepath.Base(driver))
			if err := child.Process.Signal(os.Interrupt); err != nil {
				return err
			}
		}
	}
	_ = child.Wait() // the status says it all
	os.Exit(child.ProcessState.ExitCode())
	return nil
}

// dropOffTheBus turns off the controller's registers and DMA, which is how a drive without power looks to its host.
func dropOffTheBus() error {
	const commandRegister = 4
	config, err := os.OpenFile(inSysfs(scratchDrive, "config"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = config.WriteAt([]byte{0, 0}, commandRegister)
	return errors.Join(err, config.Close())
}
