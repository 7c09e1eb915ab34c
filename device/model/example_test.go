package model_test

import (
	"fmt"
	"log"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

// A completed write is readable, yet a power cut can still lose it.
func Example() {
	controller, err := model.New(model.Config{})
	if err != nil {
		log.Fatal(err)
	}
	host, err := adapter.Open(controller, device.SystemClock(), adapter.Config{})
	if err != nil {
		log.Fatal(err)
	}
	buffer := device.NewPages(1)
	copy(buffer, "hello")
	address, err := controller.Map(buffer, device.Read)
	if err != nil {
		log.Fatal(err)
	}

	var write nvme.Command
	write.SetOpcode(nvme.OpWrite)
	write.SetNamespace(1)
	write.SetLBA(100)
	write.SetBlocks(1)
	write.SetPRP1(nvme.IOVA(address))
	host.Submit(&write)
	completion, _ := host.Poll()

	stored := make([]byte, 5)
	controller.ReadMedia(100, stored)
	fmt.Printf("%v %q\n", completion.Status(), stored)
	controller.PowerCut(0, 0)
	controller.ReadMedia(100, stored)
	fmt.Printf("%q\n", stored)
	// Output:
	// success "hello"
	// "\x00\x00\x00\x00\x00"
}
