package confine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
)

const (
	goSample = "testdata/reference"
	cSample  = "../../corpus/drivers/c/sample.c"
)

func openModule(t *testing.T, path string) confine.Program {
	program, err := wasm.Open(testbuild.Read(t, path), wasm.Config{CacheDir: wasm.DefaultCacheDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, program.Close()) })
	return program
}

// digests runs seeds from 1 on, with all their faults and moves.
func digests(t *testing.T, factory driver.Factory, seeds int) (all []uint64) {
	var simulator sim.Simulator
	options := sim.Options{Driver: "tested", Drivers: map[string]driver.Factory{"tested": factory}}
	for seed := range uint64(seeds) {
		result, err := simulator.RunSeed(seed+1, options)
		require.NoError(t, err)
		require.Equal(t, sim.Pass, result.Verdict, "seed %d", seed+1)
		all = append(all, result.Digest)
	}
	return all
}

func TestOneDriverHasOneDigestInEveryForm(t *testing.T) {
	moduleSeeds := testenv.Scale(150, 2000)
	want := digests(t, reference.New, moduleSeeds)
	require.NotEqual(t, want[:5], digests(t, elevator.New, 5), "the digest does not tell drivers apart")

	t.Run("Go module", func(t *testing.T) {
		assert.Equal(t, want, digests(t, openModule(t, testbuild.GoModule(t, goSample)).New, moduleSeeds))
	})
	t.Run("C module", func(t *testing.T) {
		assert.Equal(t, want, digests(t, openModule(t, testbuild.CModule(t, cSample)).New, moduleSeeds))
	})
}
