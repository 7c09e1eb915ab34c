package realhw

import "github.com/doorbell/doorbell/realhw/internal/pci"

// Controller is an NVMe controller of this machine.
type Controller struct {
	Device string `json:"device"`
	// Model and Serial are known only while the kernel's nvme driver has the controller.
	Model     string     `json:"model"`
	Serial    string     `json:"serial"`
	Driver    string     `json:"driver"`
	Group     string     `json:"iommu_group"`
	Obstacles []Obstacle `json:"obstacles"`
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
		controllers = append(controllers, Controller{c.BDF, c.Model, c.Serial, c.Driver, c.Group, obstacles})
	}
	return controllers, unavailable(err)
}
