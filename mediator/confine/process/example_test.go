package process_test

import (
	"log"

	"github.com/doorbell/doorbell/mediator/confine/process"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
)

// This is the start of a program's main function.
func Example() {
	process.Trampoline()

	program, err := process.Open("./my-driver", process.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer program.Close()
	options := sim.Options{Driver: "mine", Drivers: map[string]driver.Factory{"mine": program.New}}
	if err := options.Validate(); err != nil {
		log.Print(err)
	}
}
