package pci

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Kind classifies an obstacle. Its values are printed by hw list.
type Kind string

// These say that the drive is, or may be, in use.
const (
	Mounted Kind = "mounted"
	Swap    Kind = "swap"
	// Held is a claim by device-mapper, md, or whatever else opened it exclusively.
	Held Kind = "held"
	// Unchecked says that it cannot be told whether the drive is in use.
	Unchecked Kind = "unchecked"
)

// PossiblePort is a warning of [System.List], for a controller whose identity sysfs does not show. [System.InUse] settles it.
const PossiblePort Kind = "possible-port"

// These say that VFIO cannot use it until the machine is set up differently.
const (
	NoIOMMU        Kind = "no-iommu"
	NoIOMMUMode    Kind = "no-iommu-mode"
	GroupNotViable Kind = "group-not-viable"
	Memlock        Kind = "memlock"
	NotBound       Kind = "not-bound"
)

// IsUse reports whether the kind says that the drive is, or may be, in use.
func (k Kind) IsUse() bool { return k == Mounted || k == Swap || k == Held || k == Unchecked }

// Obstacle is one reason why a controller cannot be used, and what to do about it (Mend).
type Obstacle struct {
	Kind          Kind
	Problem, Mend string
}

func (o Obstacle) Error() string { return o.Problem + "; " + o.Mend }

// Refusal returns the obstacles that binding would not remove, or nil.
func (c Controller) Refusal() error {
	return c.refusalFor(func(k Kind) bool { return k != NotBound && k != PossiblePort })
}

func (c Controller) refusalFor(counts func(Kind) bool) (refusal error) {
	for _, obstacle := range c.Obstacles {
		if counts(obstacle.Kind) {
			refusal = errors.Join(refusal, fmt.Errorf("%s: %w", c.BDF, obstacle))
		}
	}
	return refusal
}

// neededLockedBytes is room for the queues and for sixteen of the longest transfers.
const neededLockedBytes = 64 << 20

func (s System) setupObstacles(c Controller) (found []Obstacle) {
	if c.Group == "" {
		found = append(found, Obstacle{NoIOMMU, "no IOMMU covers it",
			"turn on VT-d, AMD-Vi or the SMMU in the firmware, and on Intel boot with intel_iommu=on"})
	} else if readText(s.devicePath(c.BDF, "iommu_group/name")) == "vfio-noiommu" {
		found = append(found, Obstacle{NoIOMMUMode, "VFIO is in no-IOMMU mode, where DMA reaches all memory",
			"turn on the IOMMU and unset vfio.enable_unsafe_noiommu_mode"})
	}
	for _, other := range listNames(s.devicePath(c.BDF, "iommu_group/devices")) {
		if driver := s.driverOf(other); other != c.BDF && !doesNoDMA(driver) {
			found = append(found, Obstacle{GroupNotViable,
				fmt.Sprintf("IOMMU group %s is not viable: it also holds %s, which %s drives", c.Group, other, driver),
				"unbind that device, or move the drive to another slot"})
		}
	}
	if limit, limited := s.lockLimitBytes(); limited && limit < neededLockedBytes {
		found = append(found, Obstacle{Memlock,
			fmt.Sprintf("the memlock limit is %d KiB, and DMA needs %d", limit>>10, neededLockedBytes>>10),
			fmt.Sprintf("run as root, or: sudo prlimit --pid $$ --memlock=%d", neededLockedBytes)})
	}
	if c.Driver != VFIODriver {
		found = append(found, Obstacle{NotBound, "it is not bound to vfio-pci", "as root, give hw run the flag --bind"})
	}
	return found
}

// doesNoDMA reports whether the kernel lets a driver share a group with VFIO.
func doesNoDMA(driver string) bool {
	return slices.Contains([]string{"", VFIODriver, "pci-stub", "pcieport"}, driver)
}

var (
	lockLimitPattern    = regexp.MustCompile(`(?m)^Max locked memory\s+(\d+)`)
	capabilitiesPattern = regexp.MustCompile(`(?m)^CapEff:\s+(\w+)`)
)

func (s System) lockLimitBytes() (limit uint64, limited bool) {
	const capIPCLock = 1 << 14
	if held, _ := s.findNumber("proc/self/status", capabilitiesPattern, 16); held&capIPCLock != 0 {
		return 0, false
	}
	return s.findNumber("proc/self/limits", lockLimitPattern, 10)
}

func (s System) findNumber(file string, pattern *regexp.Regexp, base int) (uint64, bool) {
	match := pattern.FindStringSubmatch(readText(s.path(file)))
	if match == nil {
		return 0, false
	}
	value, err := strconv.ParseUint(match[1], base, 64)
	return value, err == nil
}
