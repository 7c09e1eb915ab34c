package pci

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// uses finds what is using the controller's disks. A use that it cannot rule out is an obstacle too.
func (s System) uses(c Controller) (found []Obstacle) {
	if c.Driver != "nvme" && !doesNoDMA(c.Driver) {
		return []Obstacle{{Unchecked, "the driver " + c.Driver + " has it, and may be using it", "stop its user and unbind it"}}
	}
	for _, namespace := range c.Namespaces {
		found = append(found, s.namespaceUses(namespace)...)
	}
	return found
}

func (s System) namespaceUses(namespace Namespace) (found []Obstacle) {
	disk := strings.TrimPrefix(namespace.Node, "/dev/")
	for _, volume := range s.volumes(disk) {
		found = slices.Concat(found, s.mounts(volume), s.swaps(volume), s.holders(volume), s.exports(volume))
	}
	if len(found) == 0 {
		found = s.openers(disk)
	}
	if len(found) == 0 {
		found = s.claims(disk)
	}
	return found
}

// volume is a disk or a partition.
type volume struct {
	name string
	// number is major:minor.
	number string
}

func (s System) volumes(disk string) (found []volume) {
	for _, name := range append([]string{disk}, listNames(s.path("sys/class/block", disk))...) {
		if name == disk || strings.HasPrefix(name, disk+"p") {
			found = append(found, volume{name, readText(s.path("sys/class/block", name, "dev"))})
		}
	}
	return found
}

// isNode reports whether a path, such as one under /dev/disk, leads to the volume.
func (s System) isNode(path string, v volume) bool {
	if !strings.HasPrefix(path, "/dev/") {
		return false
	}
	if target, err := filepath.EvalSymlinks(s.path(path)); err == nil {
		path = target
	}
	return filepath.Base(path) == v.name
}

// mounts matches by device number, since the root may be called /dev/root, and also by
// name, since btrfs shows a number of its own making.
func (s System) mounts(v volume) (found []Obstacle) {
	for line := range strings.Lines(readText(s.path("proc/self/mountinfo"))) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) >= 5 && (mount[2] == v.number || len(source) >= 2 && s.isNode(source[1], v)) {
			place := strings.ReplaceAll(mount[4], `\040`, " ")
			found = append(found, Obstacle{Mounted, fmt.Sprintf("%s is mounted on %s", v.name, place),
				"if its data may be destroyed, run: sudo umount /dev/" + v.name})
		}
	}
	return found
}

func (s System) swaps(v volume) []Obstacle {
	for line := range strings.Lines(readText(s.path("proc/swaps"))) {
		if fields := strings.Fields(line); len(fields) > 0 && s.isNode(fields[0], v) {
			return []Obstacle{{Swap, v.name + " is in use as swap", "run: sudo swapoff /dev/" + v.name}}
		}
	}
	return nil
}

func (s System) holders(v volume) (found []Obstacle) {
	for _, holder := range listNames(s.path("sys/class/block", v.name, "holders")) {
		found = append(found, Obstacle{Held, fmt.Sprintf("%s is held by %s", v.name, holder),
			"if its data may be destroyed, stop " + holder + " (dmsetup remove, mdadm --stop)"})
	}
	return found
}

// claims asks the kernel, which refuses an exclusive open of a disk while any
// part of it is claimed: by a mount in another namespace, say, or a ZFS pool.
func (s System) claims(disk string) []Obstacle {
	file, err := os.OpenFile(s.path("dev", disk), os.O_RDONLY|os.O_EXCL, 0)
	switch {
	case err == nil:
		file.Close()
		return nil
	case errors.Is(err, syscall.EBUSY):
		return []Obstacle{{Held, disk + " is claimed, perhaps by a mount in a container or by a storage pool", "find its user and stop it"}}
	}
	return []Obstacle{{Unchecked, fmt.Sprintf("cannot tell whether %s is in use (%v)", disk, err), "run as root, outside any container"}}
}
