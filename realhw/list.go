package realhw

import (
	"github.com/doorbell/doorbell/device/nvme"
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

// Namespace is an active namespace of a controller. Its id need not be the number in its node's name.
type Namespace struct {
	ID        nvme.Namespace `json:"id"`
	SizeBytes uint64         `json:"size_bytes"`
	// Node is its block device, as in /dev/nvme0n1.
	Node  string `json:"node"`
	Zoned bool   `json:"zoned"`
}

// String leaves out what is not known.
func (n Namespace) String() string { return pci.Namespace(n).String() }

// Obstacle is something that stands in the way of a run, and what to do about it.
type Obstacle struct {
	Kind    string `json:"kind"`
	Problem string `json:"problem"`
	// Mend is what to do about it.
	Mend string `json:"mend"`
}

// List returns every NVMe controller. It resets none and binds none.
func List() ([]Controller, error) {
	found, err := pci.Local.List()
	controllers := []Controller{}
	for _, c := range found {
		listed := Controller{c.BDF, c.Model, c.Serial, c.Driver, c.Group, []Namespace{}, []Obstacle{}}
		for _, n := range c.Namespaces {
			listed.Namespaces = append(listed.Namespaces, Namespace(n))
		}
		for _, o := range c.Obstacles {
			listed.Obstacles = append(listed.Obstacles, Obstacle{string(o.Kind), o.Problem, o.Mend})
		}
		controllers = append(controllers, listed)
	}
	return controllers, unavailable(err)
}
