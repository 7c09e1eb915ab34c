package pci

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// One drive can have several controllers: a second port, the functions of SR-IOV, or a
// path over a fabric. They may share a namespace, so a use through any of them counts.

// Identity is what a drive's controllers have in common. A part is empty if it is not known.
type Identity struct {
	Serial string
	// Subsystem is its NVMe Qualified Name.
	Subsystem string
}

func identityIn(folder string) Identity {
	return Identity{readText(folder + "/serial"), readText(folder + "/subsysnqn")}
}

func (d Identity) is(other Identity) bool {
	return d.Serial != "" && d.Serial == other.Serial || d.Subsystem != "" && d.Subsystem == other.Subsystem
}

// InUse returns an error if the drive is in use through any controller but c. It is for
// one that the nvme driver does not have, whose identity has to come from elsewhere.
func (s System) InUse(c Controller, drive Identity) error {
	c.Obstacles = s.usesElsewhere(c, Identity{strings.TrimSpace(drive.Serial), strings.TrimSpace(drive.Subsystem)})
	return c.Refusal()
}

// usesElsewhere finds uses of the drive through its other controllers.
func (s System) usesElsewhere(c Controller, drive Identity) (found []Obstacle) {
	seen := slices.Clone(c.Namespaces)
	look := func(folder, through string) {
		for _, namespace := range namespacesIn(folder) {
			if slices.ContainsFunc(seen, func(n Namespace) bool { return n.Node == namespace.Node }) {
				continue
			}
			seen = append(seen, namespace)
			for _, use := range s.namespaceUses(namespace) {
				use.Problem += ", through " + through + " of the same drive"
				found = append(found, use)
			}
		}
	}
	functions := s.functionsWith(c.BDF)
	for _, bdf := range listNames(s.devicePath("")) {
		isFunction := slices.Contains(functions, bdf)
		for _, folder := range s.controllerFolders(bdf) {
			if isFunction || drive.is(identityIn(folder)) {
				look(folder, "the controller "+bdf)
			}
		}
		if driver := s.driverOf(bdf); isFunction && !slices.Contains([]string{"", "nvme", "pci-stub"}, driver) {
			found = append(found, Obstacle{Unchecked,
				fmt.Sprintf("the driver %s has %s, another function of the same drive, and may be using it", driver, bdf), "stop its user and unbind it"})
		}
	}
	// These have the controllers that are not on PCI, and the disks that have lost all their paths.
	for _, folder := range listPaths(s.path("sys/class/nvme"), s.path("sys/class/nvme-subsystem")) {
		if drive.is(identityIn(folder)) {
			look(folder, filepath.Base(folder))
		}
	}
	return found
}

// functionsWith returns the other functions of the SR-IOV device that an address belongs to.
func (s System) functionsWith(bdf string) (others []string) {
	physical := cmp.Or(linkName(s.devicePath(bdf, "physfn")), bdf)
	for _, other := range listNames(s.devicePath("")) {
		if other != bdf && (other == physical || linkName(s.devicePath(other, "physfn")) == physical) {
			others = append(others, other)
		}
	}
	return others
}

// possiblePorts warns of controllers that are in use and have the same PCI id as one whose identity is unknown.
func (s System) possiblePorts(c Controller) (found []Obstacle) {
	for _, bdf := range listNames(s.devicePath("")) {
		if c.Serial != "" || bdf == c.BDF || s.idOf(bdf) != c.ID {
			continue
		}
		if uses := s.uses(Controller{Namespaces: namespacesIn(s.controllerFolders(bdf)...)}); len(uses) > 0 {
			found = append(found, Obstacle{PossiblePort, fmt.Sprintf("it may be another port of the drive at %s, where %s", bdf, uses[0].Problem),
				"hw run compares their serial numbers and subsystems, and refuses if they are one drive"})
		}
	}
	return found
}
