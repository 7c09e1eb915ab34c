package realhw

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw/internal/pci"
)

// Controller is an NVMe controller of this machine.
type Controller struct {
	Device string `json:"device"`
	// Model and Serial are known only while the kernel's nvme driver has the controller.
	Model  string `json:"model"`
	Serial string `json:"serial"`
	Driver string `json:"driver"`
	Group  string `json:"iommu_group"`
	// Namespaces are the active ones, and are known when the serial number is.
	Namespaces []Namespace `json:"namespaces"`
	Obstacles  []Obstacle  `json:"obstacles"`
}

// Namespace is one of a controller's. Its id need not be the number in its node's name.
type Namespace struct {
	ID        nvme.Namespace `json:"id"`
	SizeBytes uint64         `json:"size_bytes"`
	// Node is its block device, as in /dev/nvme0n1.
	Node  string `json:"node"`
	Zoned bool   `json:"zoned"`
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

func namespacesOf(c pci.Controller) []Namespace {
	namespaces := []Namespace{}
	for _, n := range c.Namespaces {
		namespaces = append(namespaces, Namespace{nvme.Namespace(n.ID), n.Bytes, "/dev/" + n.Disk, n.Zoned})
	}
	return namespaces
}

// Obstacle is something that stands in the way of a run, and what to do about it.
type Obstacle struct {
	Kind    string `json:"kind"`
	Problem string `json:"problem"`
	Mend    string `json:"mend"`
}

// List returns every NVMe controller. It resets none and binds none.
func List() ([]Controller, error) {
	found, err := pci.Local.List()
	controllers := []Controller{}
	for _, c := range found {
		obstacles := []Obstacle{}
		for _, o := range c.Obstacles {
			obstacles = append(obstacles, Obstacle{string(o.Kind), o.Problem, o.Mend})
		}
		controllers = append(controllers, Controller{c.BDF, c.Model, c.Serial, c.Driver, c.Group, namespacesOf(c), obstacles})
	}
	return controllers, unavailable(err)
}
