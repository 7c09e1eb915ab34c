package vfio_test

import (
	"fmt"
	"log"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/vfio"
)

// This needs a controller that is bound to vfio-pci.
func Example() {
	bus, err := vfio.Open("0000:01:00.0")
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close()
	fmt.Printf("NVMe version %#x\n", bus.ReadRegister(nvme.RegVS))
}
