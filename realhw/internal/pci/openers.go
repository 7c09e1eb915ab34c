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

// The users in this file do not open a disk exclusively, so [System.claims] cannot find them.

// exports finds the loop devices and the NVMe targets that a volume is behind.
func (s System) exports(v volume) (found []Obstacle) {
	for _, folder := range listPaths(s.path("sys/class/block")) {
		if loop := filepath.Base(folder); s.isNode(readText(folder+"/loop/backing_file"), v) {
			found = append(found, Obstacle{Held, fmt.Sprintf("%s is held by %s", v.name, loop),
				"if its data may be destroyed, stop what uses that and run: sudo losetup -d /dev/" + loop})
		}
	}
	for _, subsystem := range listPaths(s.path("sys/kernel/config/nvmet/subsystems")) {
		for _, folder := range listPaths(subsystem + "/namespaces") {
			if s.isNode(readText(folder+"/device_path"), v) && readText(folder+"/enable") == "1" {
				found = append(found, Obstacle{Held, fmt.Sprintf("%s is exported by the NVMe target %s", v.name, filepath.Base(subsystem)), "disable it there"})
			}
		}
	}
	return found
}

const (
	// A program that only looks at a disk that has just appeared closes it again within this many checks.
	openerChecks = 20
	openerPause  = 50 * time.Millisecond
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
	for _, process := range listPaths(s.path("proc")) {
		id := filepath.Base(process)
		if strings.Trim(id, "0123456789") != "" {
			continue
		}
		checks := 0
		for ; checks < openerChecks && slices.ContainsFunc(listPaths(process+"/fd"), isOpen); checks++ {
			time.Sleep(openerPause)
		}
		if checks == openerChecks {
			return []Obstacle{{Held, fmt.Sprintf("%s is open in process %s (%s)", disk, id, readText(process+"/comm")), "if its data may be destroyed, stop that process"}}
		}
	}
	return nil
}
