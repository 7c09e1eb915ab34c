// Package fuzz holds the fuzz target for the whole simulation, and nothing else.
//
// Go gives a counter to every branch of every package that a test imports, and sends all the counters
// as JSON with each input that it keeps. So a test that imports little fuzzes faster. internal/house keeps this one so.
package fuzz

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/simtest"
)

// FuzzSimulation starts from the same inputs as its namesake in package sim.
//
//fuzzall:instrument ./mediator ./mediator/commitlog ./mediator/driver ./spec ./spec/internal/... ./device/adapter ./device/nvme
func FuzzSimulation(f *testing.F) {
	const folder = "../testdata/fuzz/FuzzSimulation"
	files, err := os.ReadDir(folder)
	if err != nil {
		f.Fatal(err)
	}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(folder, file.Name()))
		if err != nil {
			f.Fatal(err)
		}
		tape, err := sim.ParseFuzzFile(file.Name(), data)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(tape)
	}
	simtest.Fuzz(f, sim.Options{})
}
