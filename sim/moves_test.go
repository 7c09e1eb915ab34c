package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/trace"
)

// A bug that only one move shows should fail several of the default runs, so that no small change loses it.
func TestEveryMoveStrikesInManyOfTheDefaultRuns(t *testing.T) {
	testenv.NeedLong(t)
	t.Parallel()
	simulator, runs := newSimulator(t), map[adversary.Move]int{}
	for seed := range uint64(3000) {
		for _, move := range simulator.runSeed(1+seed, sim.Options{}).Coverage.Moves() {
			runs[move.Move] += int(min(move.Strikes, 1))
		}
	}
	for _, move := range adversary.Moves() {
		assert.GreaterOrEqual(t, runs[move], 15, move.String())
	}
}

func TestALongRunSendsCommandsAndMakesMovesToItsEnd(t *testing.T) {
	t.Parallel()
	simulator := newSimulator(t)
	for seed := range testenv.Scale[uint64](4, 40) {
		result := simulator.runSeed(1+seed, sim.Options{Shape: sim.Shape{Requests: 5000}})
		requirePass(t, result, "seed %d", 1+seed)
		var submitted, commands, strikes int
		for _, entry := range result.Trace.Entries {
			switch e := entry.Event.(type) {
			case *trace.Submit:
				if !e.Audit {
					submitted++
				}
			case *trace.Doorbell:
				if submitted > 4000 && submitted < 5000 {
					commands++
				}
			case *trace.Strike:
				if submitted > 4000 {
					strikes++
				}
			}
		}
		require.Greater(t, commands, 250, "seed %d", 1+seed)
		require.Greater(t, strikes, 5, "seed %d", 1+seed)
	}
}
