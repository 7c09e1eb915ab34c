// Package pci finds NVMe controllers through Linux's sysfs, says what stands in
// the way of using each one through VFIO, and moves them between kernel drivers.
//
// [System.Inspect] describes a controller, with an [Obstacle] for each reason not to take it:
// a mount, swap, a holder, an open file, or a use through another port of the same drive.
// If it cannot tell whether a disk is in use, that is an obstacle too. [System.Bind] checks again
// before it moves the controller to vfio-pci. Tests use a [System] that is a temporary folder.
package pci

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
)

const (
	nvmeClass = "0x010802"
	// VFIODriver is the kernel driver that a controller must be bound to.
	VFIODriver = "vfio-pci"
)

// System is the folder that holds sys, proc and dev.
type System string

// Local is the running system.
const Local System = "/"

// Controller is one NVMe controller.
type Controller struct {
	// BDF is its PCI address, as in "0000:01:00.0".
	BDF string
	// ID is its PCI vendor and device, as in "1b36:0010".
	ID string
	// Model and Serial are known only while the kernel's nvme driver
	// has the controller running. Otherwise they take an Identify command.
	Model, Serial string
	// Driver and Group (the IOMMU group) are empty if there is none.
	Driver, Group string
	// Namespaces are in order of id. They too are known only while the nvme driver has it.
	Namespaces []Namespace
	Obstacles  []Obstacle
}

// Namespace has the fields of realhw.Namespace, which documents them.
type Namespace struct {
	ID        nvme.Namespace
	SizeBytes uint64
	Node      string
	Zoned     bool
}

// String leaves out what is not known.
func (n Namespace) String() string {
	var about []string
	if n.SizeBytes > 0 {
		about = append(about, words.Size(n.SizeBytes))
	}
	if n.Node != "" {
		about = append(about, n.Node)
	}
	if n.Zoned {
		about = append(about, "zoned")
	}
	if len(about) == 0 {
		return fmt.Sprint("namespace ", n.ID)
	}
	return fmt.Sprintf("namespace %d (%s)", n.ID, strings.Join(about, ", "))
}

// List returns every NVMe controller, in order of address.
func (s System) List() ([]Controller, error) {
	entries, err := os.ReadDir(s.devicePath(""))
	if err != nil {
		return nil, fmt.Errorf("no PCI bus to look at; this needs Linux, with sysfs mounted: %w", err)
	}
	var controllers []Controller
	for _, entry := range entries {
		if readText(s.devicePath(entry.Name(), "class")) == nvmeClass {
			c := s.describe(entry.Name())
			c.Obstacles = append(s.possiblePorts(c), c.Obstacles...)
			controllers = append(controllers, c)
		}
	}
	return controllers, nil
}

// ErrAbsent says that there is no device at an address.
var ErrAbsent = errors.New("no such PCI device")

// Inspect returns the controller at an address, which may lack the domain as
// lspci prints it. A device of another kind is an error.
func (s System) Inspect(address string) (Controller, error) {
	bdf, err := ParseBDF(address)
	if err != nil {
		return Controller{}, err
	}
	switch class := readText(s.devicePath(bdf, "class")); class {
	case nvmeClass:
		return s.describe(bdf), nil
	case "":
		return Controller{}, fmt.Errorf("%s: %w", bdf, ErrAbsent)
	default:
		return Controller{}, fmt.Errorf("%s is not an NVMe controller: its PCI class is %s; `doorbell hw list` shows those that are", bdf, class)
	}
}

var bdfPattern = regexp.MustCompile(`^([0-9a-f]{4,8}:)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])$`)

// ParseBDF returns a PCI address as sysfs spells it.
func ParseBDF(address string) (string, error) {
	match := bdfPattern.FindStringSubmatch(strings.ToLower(address))
	if match == nil {
		return "", fmt.Errorf("%q is not a PCI address like 0000:01:00.0", address)
	}
	return cmp.Or(match[1], "0000:") + match[2], nil
}

func (s System) describe(bdf string) Controller {
	c := Controller{
		BDF:        bdf,
		ID:         s.idOf(bdf),
		Driver:     s.driverOf(bdf),
		Group:      linkName(s.devicePath(bdf, "iommu_group")),
		Namespaces: namespacesIn(s.controllerFolders(bdf)...),
	}
	var drive Identity
	for _, folder := range s.controllerFolders(bdf) {
		// Until the driver has identified a controller that it just found, these files hold nonsense.
		if state := readText(folder + "/state"); state == "live" || state == "" {
			c.Model, c.Serial = readText(folder+"/model"), readText(folder+"/serial")
			drive = identityIn(folder)
		}
	}
	slices.SortStableFunc(c.Namespaces, func(a, b Namespace) int { return cmp.Compare(a.ID, b.ID) })
	c.Obstacles = slices.Concat(s.uses(c), s.usesElsewhere(c, drive), s.setupObstacles(c))
	return c
}

func (s System) controllerFolders(bdf string) []string { return listPaths(s.devicePath(bdf, "nvme")) }

// diskPattern matches nvme0n1, and nvme0c2n1, which is a hidden path to the
// multipath disk nvme0n1. It is the latter that gets mounted.
var diskPattern = regexp.MustCompile(`^(nvme\d+)(?:c\d+)?(n\d+)$`)

func namespacesIn(folders ...string) (found []Namespace) {
	const sectorBytes = 512
	for _, path := range listPaths(folders...) {
		if match := diskPattern.FindStringSubmatch(filepath.Base(path)); match != nil {
			id, _ := strconv.ParseUint(readText(path+"/nsid"), 10, 32)
			sectors, _ := strconv.ParseUint(readText(path+"/size"), 10, 64)
			found = append(found, Namespace{nvme.Namespace(id), sectors * sectorBytes, "/dev/" + match[1] + match[2], strings.HasPrefix(readText(path+"/queue/zoned"), "host-")})
		}
	}
	return found
}

func (s System) path(parts ...string) string {
	return filepath.Join(string(s), filepath.Join(parts...))
}

func (s System) devicePath(bdf string, parts ...string) string {
	return s.path("sys/bus/pci/devices", bdf, filepath.Join(parts...))
}

// IDs has the fields of realhw.PCIIDs, which documents them.
type IDs struct{ Vendor, Device, SubsystemVendor, SubsystemDevice, Revision string }

// IDs returns those of the device at an address.
func (s System) IDs(bdf string) IDs {
	read := func(name string) string { return strings.TrimPrefix(readText(s.devicePath(bdf, name)), "0x") }
	return IDs{read("vendor"), read("device"), read("subsystem_vendor"), read("subsystem_device"), read("revision")}
}

func (s System) idOf(bdf string) string {
	ids := s.IDs(bdf)
	return ids.Vendor + ":" + ids.Device
}

func (s System) driverOf(bdf string) string { return linkName(s.devicePath(bdf, "driver")) }

// These four return nothing for a file that is not there, which is how
// sysfs says that a device lacks something.

func readText(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func listNames(folder string) (found []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func listPaths(folders ...string) (found []string) {
	for _, folder := range folders {
		for _, name := range listNames(folder) {
			found = append(found, filepath.Join(folder, name))
		}
	}
	return found
}

func linkName(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}
