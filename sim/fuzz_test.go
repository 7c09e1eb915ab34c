package sim_test

import (
	"testing"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/simtest"
)

// FuzzSimulation is slowed by all that the other tests here import. Its namesake in sim/fuzz is not.
func FuzzSimulation(f *testing.F) { simtest.Fuzz(f, sim.Options{}) }
