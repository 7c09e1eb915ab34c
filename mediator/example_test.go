package mediator_test

import (
	"fmt"
	"log"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// A program embeds the mediator with one loop: step the drivers, poll, collect.
func Example() {
	controller, err := model.New(model.Config{})
	if err != nil {
		log.Fatal(err)
	}
	m, err := mediator.Open(mediator.Config{Bus: controller})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	port := m.Attach()
	host := mediator.NewHost(port, reference.New())

	do := func(request mediator.Request) mediator.Result {
		if err := m.Submit(request, port); err != nil {
			log.Fatal(err)
		}
		for {
			if _, err := host.Step(); err != nil {
				log.Print(err) // Poll passes its requests to the fallback, or ends them.
			}
			if err := m.Poll(); err != nil {
				log.Print(err) // A fail-stop ends every request.
			}
			if result, ok := m.Collect(); ok {
				return result
			}
		}
	}

	out, in := device.NewPages(1), device.NewPages(1)
	copy(out, "hello")
	wrote := do(mediator.Request{
		ID: 1, Op: driver.Write, LBA: 100, Blocks: 8, Durable: true,
		Buffer: mediator.Buffer{Segments: [][]byte{out}},
	})
	read := do(mediator.Request{
		ID: 2, Op: driver.Read, LBA: 100, Blocks: 8,
		Buffer: mediator.Buffer{Segments: [][]byte{in}},
	})
	fmt.Println(wrote.Outcome, read.Outcome, string(in[:5]))
	// Output: ok ok hello
}
