package regen_test

import (
	"fmt"
	"os"
	"time"

	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/regen"
)

func ExampleBlueprint_Write() {
	folder, err := os.MkdirTemp("", "blueprint")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)

	blueprint := regen.Blueprint{Plan: regen.Plan{Goal: "Keep durable writes quick.", Bounds: gate.Bounds{P99Latency: 4 * time.Millisecond}}}
	if err := blueprint.Write(folder); err != nil {
		panic(err)
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		fmt.Print(entry.Name(), " ")
	}
	// Output: README.md blueprint.json c docs driver driver.plan helper nvme.spec
}
