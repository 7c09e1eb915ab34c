package pci

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// These users make no exclusive claim, so the kernel does not speak for them.

// exports finds the loop devices and the NVMe targets that a volume is behind.
func (s System) exports(v volume) (found []Obstacle) {
	for _, folder := range paths(s.path("sys/class/block")) {
		if loop := filepath.Base(folder); s.isNode(text(folder+"/loop/backing_file"), v) {
			found = append(found, Obstacle{Held, fmt.Sprintf("%s is held by %s", v.name, loop),
				"if its data may be destroyed, stop what uses that and run: sudo losetup -d /dev/" + loop})
		}
	}
	for _, subsystem := range paths(s.path("sys/kernel/config/nvmet/subsystems")) {
		for _, folder := range paths(subsystem + "/namespaces") {
			if s.isNode(text(folder+"/device_path"), v) && text(folder+"/enable") == "1" {
				found = append(found, Obstacle{Held, fmt.Sprintf("%s is exported by the NVMe target %s", v.name, filepath.Base(subsystem)), "disable it there"})
			}
		}
	}
	return found
}

const (
	// A program that only looks at a disk that has just appeared lets go within these.
	openerLooks = 20
	openerPause = 50 * time.Millisecond
)

// openers finds the processes that keep a disk open, such as a virtual machine or a database.
// Only root sees those of other users, and [System.claims] stops anyone else.
func (s System) openers(disk string) []Obstacle {
	// The generic device, as in ng0n1, is another way to the same blocks.
	nodes := regexp.MustCompile(`^/dev/(nvme|ng)` + strings.TrimPrefix(disk, "nvme") + `(p\d+)?$`)
	isOpen := func(descriptor string) bool {
		target, _ := os.Readlink(descriptor)
		return nodes.MatchString("/" + strings.TrimLeft(strings.TrimPrefix(target, string(s)), "/"))
	}
	for _, process := range paths(s.path("proc")) {
		id := filepath.Base(process)
		if strings.Trim(id, "0123456789") != "" {
			continue
		}
		looks := 0
		for ; looks < openerLooks && slices.ContainsFunc(paths(process+"/fd"), isOpen); looks++ {
			time.Sleep(openerPause)
		}
		if looks == openerLooks {
			return []Obstacle{{Held, fmt.Sprintf("%s is open in process %s (%s)", disk, id, text(process+"/comm")), "if its data may be destroyed, stop that process"}}
		}
	}
	return nil
}
