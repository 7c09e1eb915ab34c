package job

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/realhw/vm"
)

// A driver gets diskTimeout to make a disk. With a script it need not make one, so the wait is shorter.
const diskTimeout, optionalDiskTimeout = 30 * time.Second, 10 * time.Second

var deviceFolder = "/sys/bus/pci/devices/" + vm.BDF(0)

// disk is the name of the block device that a driver made of the controller, or "".
type disk string

func awaitDisk(isOptional bool) disk {
	deadline := time.Now().Add(diskTimeout)
	if isOptional {
		deadline = time.Now().Add(optionalDiskTimeout)
	}
	for ; time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		disks, _ := os.ReadDir("/sys/block")
		for _, entry := range disks {
			// A disk that has no queue in sysfs, or cannot be opened, is still being added.
			d := disk(entry.Name())
			if place, _ := os.Readlink(d.attribute("")); strings.Contains(place, "/"+vm.BDF(0)+"/") && d.isAdded() {
				return d
			}
		}
	}
	return ""
}

func (d disk) isAdded() bool {
	if _, err := os.Stat(d.attribute("queue")); err != nil {
		return false
	}
	file, err := os.Open(d.node())
	return err == nil && file.Close() == nil
}

func (d disk) attribute(name string) string { return filepath.Join("/sys/block", string(d), name) }

func (d disk) node() string {
	if d == "" {
		return ""
	}
	return "/dev/" + string(d)
}

// partition follows the kernel's rule for a disk whose name ends in a digit.
func (d disk) partition(number int) string {
	if last := d[len(d)-1]; last >= '0' && last <= '9' {
		return fmt.Sprint(d.node(), "p", number)
	}
	return fmt.Sprint(d.node(), number)
}

func (d disk) system() *System {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	s := &System{Release: strings.TrimSpace(string(release)), Disk: string(d)}
	if driver, err := os.Readlink(deviceFolder + "/driver"); err == nil {
		s.Driver = filepath.Base(driver)
	}
	if module, err := os.Readlink(deviceFolder + "/driver/module"); err == nil {
		s.Module = filepath.Base(module)
	}
	return s
}

// interruptCounts returns text that changes with each of the controller's interrupts. It is empty if there are none.
func interruptCounts() (counts string) {
	vectors, _ := os.ReadDir(deviceFolder + "/msi_irqs")
	for _, vector := range vectors {
		text, _ := os.ReadFile("/sys/kernel/irq/" + vector.Name() + "/per_cpu_count")
		counts += vector.Name() + " " + string(text)
	}
	return counts
}

// setTimeout does nothing for a driver that keeps its own time.
func (d disk) setTimeout(timeout time.Duration) error {
	if _, err := os.Stat(d.attribute("queue/io_timeout")); timeout == 0 || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.WriteFile(d.attribute("queue/io_timeout"), fmt.Append(nil, timeout.Milliseconds()), 0)
}

// requestsEnded returns text that changes whenever a read, a write, a discard or a flush ends.
func (d disk) requestsEnded() string {
	text, _ := os.ReadFile(d.attribute("stat"))
	if fields := strings.Fields(string(text)); len(fields) > 15 {
		return strings.Join([]string{fields[0], fields[4], fields[11], fields[15]}, " ")
	}
	return ""
}

// prepare checks the disk's size, and adds a partition at each end. No table is written.
func (d disk) prepare(sizeBytes uint64, blockBytes int) error {
	if d == "" {
		return fmt.Errorf("no driver made a disk of the controller within %v", diskTimeout)
	}
	file, err := os.Open(d.node())
	if err != nil {
		return err
	}
	defer file.Close()
	size, sizeErr := file.Seek(0, io.SeekEnd)
	block, blockErr := unix.IoctlGetInt(int(file.Fd()), unix.BLKSSZGET)
	if err := errors.Join(sizeErr, blockErr); err != nil {
		return err
	}
	if uint64(size) != sizeBytes || block != blockBytes {
		return fmt.Errorf("the disk has %d bytes in blocks of %d, and the namespace has %d in blocks of %d", size, block, sizeBytes, blockBytes)
	}
	if err := errors.Join(d.addPartition(1, 0, FileSystemBytes), d.addPartition(2, size-rawWorkers*volumeBytes, rawWorkers*volumeBytes)); err != nil {
		return err
	}
	// Otherwise a page could change while it is written back, and a cut could leave half of each version.
	return os.WriteFile(d.attribute("queue/stable_writes"), []byte("1"), 0)
}

func (d disk) addPartition(number int, startBytes, lengthBytes int64) error {
	file, err := os.Open(d.node())
	if err != nil {
		return err
	}
	defer file.Close()
	part := &unix.BlkpgPartition{Pno: int32(number), Start: startBytes, Length: lengthBytes}
	request := unix.BlkpgIoctlArg{Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(*part)), Data: (*byte)(unsafe.Pointer(part))}
	if err := ioctl(file, unix.BLKPG, &request); err != nil {
		return fmt.Errorf("adding partition %d: %w", number, err)
	}
	return nil
}

// unbind has the driver shut the controller down.
func unbind() error { return os.WriteFile(deviceFolder+"/driver/unbind", []byte(vm.BDF(0)), 0) }
