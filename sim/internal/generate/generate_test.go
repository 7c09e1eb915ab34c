package generate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/scenario"
)

func drawScenario(source choice.Source, vocabulary Vocabulary) *scenario.Scenario {
	mix := Draw(&source, vocabulary)
	script := &scenario.Scenario{Device: mix.Device, Mediator: mix.Mediator}
	for i := range min(mix.Requests, 20) {
		step := mix.Request(&source)
		step.Request = scenario.RequestID(i + 1)
		script.Steps = append(script.Steps, step)
	}
	return script
}

func TestDrawsAreValidAndVaried(t *testing.T) {
	var all Vocabulary
	for verb := range all {
		all[verb] = Usage{true, true, true}
	}
	require.NoError(t, drawScenario(choice.Source{}, all).Validate())
	verbs, past32Bits, chained := map[scenario.Verb]bool{}, false, false
	for seed := range uint64(1000) {
		script := drawScenario(choice.Seed(seed), all)
		require.NoError(t, script.Validate(), "seed %d", seed)
		for _, step := range script.Steps {
			verbs[step.Verb] = true
			past32Bits = past32Bits || step.LBA < 1<<32 && step.LBA+step.Blocks > 1<<32
			chained = chained || step.Verb == scenario.Write && step.Blocks*uint64(script.Device.BlockBytes) > 513*nvme.PageBytes
		}
	}
	require.Len(t, verbs, 5)
	require.True(t, past32Bits, "no request straddles block 2^32")
	require.True(t, chained, "no write needs a chained list")
}

func TestDrawsKeepToTheVocabulary(t *testing.T) {
	for seed := range uint64(300) {
		require.Empty(t, drawScenario(choice.Seed(seed), Vocabulary{}).Steps)
		require.NotEmpty(t, drawScenario(choice.Seed(seed), Vocabulary{scenario.Discard: {Defined: true}}).Steps)

		script := drawScenario(choice.Seed(seed), Vocabulary{scenario.Write: {Defined: true}})
		for _, step := range script.Steps {
			require.Equal(t, scenario.Write, step.Verb)
			require.False(t, step.Durable)
			require.LessOrEqual(t, int(step.Blocks)*script.Device.BlockBytes, script.Device.TransferPages*nvme.PageBytes)
		}
	}
}
