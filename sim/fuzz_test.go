package sim_test

import (
	"testing"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/simtest"
)

func FuzzSimulation(f *testing.F) { simtest.Fuzz(f, sim.Options{}) }
