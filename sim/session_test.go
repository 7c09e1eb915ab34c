package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

func TestSessionRefusesWhatIsNoRequest(t *testing.T) {
	session, err := sim.OpenSession(scenario.Scenario{Device: scenario.Device{Blocks: 64}}, sim.Options{}, [32]byte{})
	require.NoError(t, err)
	flush := scenario.Step{Verb: scenario.Flush}
	for says, calls := range map[string][]sim.Call{
		"more than may be pending":   make([]sim.Call, 65),
		"Step must be a read":        {{Step: scenario.Step{Verb: scenario.Settle}}},
		"no crash point named":       {{Step: scenario.Step{Verb: scenario.Crash, Name: "x"}}},
		"takes no data":              {{Step: scenario.Step{Verb: scenario.Crash}, Data: []byte{0}}},
		"needs 512 bytes of Data":    {{Step: scenario.Step{Verb: scenario.Read, Blocks: 1}, Data: []byte{0}}},
		"not within the 64 blocks":   {{Step: scenario.Step{Verb: scenario.Discard, LBA: 60, Blocks: 5}}},
		"neither a move nor a fault": {{Step: flush, Ambushes: []scenario.Step{flush}}},
		"no move named":              {{Step: flush, Ambushes: []scenario.Step{{Verb: scenario.Move, Name: "x"}}}},
	} {
		_, err := session.Do(calls)
		assert.ErrorContains(t, err, says)
	}
	window, err := session.Do([]sim.Call{{Step: flush}})
	require.NoError(t, err)
	assert.Equal(t, sim.Pass, window.Verdict)
}

func TestSessionDrawsItsTokensFromItsKey(t *testing.T) {
	firstToken := func(key byte) trace.Token {
		session, err := sim.OpenSession(scenario.Scenario{}, sim.Options{}, [32]byte{key})
		require.NoError(t, err)
		window, err := session.Do([]sim.Call{{Step: scenario.Step{Verb: scenario.Flush}}})
		require.NoError(t, err)
		return eventsOf[*trace.Observe](window.Trace)[0].Token
	}
	assert.Equal(t, firstToken(1), firstToken(1))
	assert.NotEqual(t, firstToken(1), firstToken(2))
}
