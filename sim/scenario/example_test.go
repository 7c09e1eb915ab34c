package scenario_test

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/scenario"
)

func ExampleParse() {
	script, _ := scenario.Parse("good.scenario", []byte("doorbell-scenario 1\nWRITE r1 0x64 8  # eight blocks"))
	fmt.Println(script.Steps[0])

	_, err := scenario.Parse("bad.scenario", []byte("doorbell-scenario 1\nfinish r1"))
	fmt.Println(err)
	// Output:
	// write r1 100 8
	// bad.scenario:2: finish r1: no earlier step submits r1
}
