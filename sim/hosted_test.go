package sim

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSeedsPassWithHostedDrivers(t *testing.T) {
	var simulator Simulator
	var commands uint64
	for seed := range uint64(100) {
		script, err := simulator.Scenario(seed, Options{})
		require.NoError(t, err)
		for i := range script.Drivers {
			script.Drivers[i].Hosted = seed%2 == 0 || i == 0
		}
		result, err := simulator.Run(script, Options{Lenient: true})
		require.NoError(t, err)
		require.Empty(t, result.Violations, "seed %d", seed)
		commands += result.Coverage.Commands
	}
	require.Greater(t, commands, uint64(1000))
}
