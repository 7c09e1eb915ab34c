package generate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

// eachFocused draws the mixes that have a focus, and their requests. fit may change a mix first.
func eachFocused(vocabulary Vocabulary, fit func(*Mix, *choice.Source), visit func(*Mix, []scenario.Step)) {
	for seed := range uint64(1500) {
		source := choice.Seed(seed)
		mix := Draw(&source, vocabulary)
		if mix.DrawFocus(&source, false); mix.Focus == NoFocus {
			continue
		}
		fit(&mix, &source)
		steps := make([]scenario.Step, mix.Requests)
		for i := range steps {
			steps[i] = mix.Request(&source)
			steps[i].Request = scenario.RequestID(i + 1)
		}
		visit(&mix, steps)
	}
}

func asDrawn(*Mix, *choice.Source) {}

func TestEachFocusDrawsItsShapes(t *testing.T) {
	type meeting struct {
		first, second scenario.Verb
		how           string
	}
	focuses, listPages, meetings := map[Focus]bool{}, map[int]bool{}, map[meeting]bool{}
	eachFocused(VocabularyOf(spec.NVMe(), nil), asDrawn, func(mix *Mix, steps []scenario.Step) {
		require.NoError(t, (&scenario.Scenario{Device: mix.Device, Mediator: mix.Mediator, Steps: steps}).Validate())
		focuses[mix.Focus] = true
		for i, b := range steps {
			if mix.Focus == LongLists {
				listPages[nvme.PagesTouched(b.OffsetBytes, int(b.Blocks)*mix.Device.BlockBytes)] = true
			}
			if a := steps[max(i-1, 0)]; mix.Focus == Overlaps && min(a.Blocks, b.Blocks) > 1 {
				for how, holds := range map[string]bool{
					"last block": b.LBA == a.LBA+a.Blocks-1, "first block": b.LBA+b.Blocks-1 == a.LBA,
					"just after": b.LBA == a.LBA+a.Blocks, "just before": b.LBA+b.Blocks == a.LBA,
					"inside": b.LBA > a.LBA && b.LBA+b.Blocks < a.LBA+a.Blocks || a.LBA > b.LBA && a.LBA+a.Blocks < b.LBA+b.Blocks,
				} {
					if holds {
						meetings[meeting{a.Verb, b.Verb, how}] = true
					}
				}
			}
		}
	})
	assert.Len(t, focuses, int(ManyTokens))
	assert.Len(t, meetings, 4*4*5, "every ordered pair of operations meets in every way")
	for _, pages := range []int{513, 514, 515, 1024, 1025} {
		assert.True(t, listPages[pages], "no transfer touches %d pages", pages)
	}
}

func TestAFocusKeepsToTheVocabularyAndToADrivesWindow(t *testing.T) {
	eachFocused(Vocabulary{scenario.Write: {Defined: true}}, asDrawn, func(mix *Mix, steps []scenario.Step) {
		for _, step := range steps {
			require.Equal(t, scenario.Write, step.Verb)
			require.LessOrEqual(t, step.Blocks, mix.Device.Limit(step.Verb))
		}
	})
	const first, blocks = 1<<32 - 100, 300
	onDrive := func(mix *Mix, source *choice.Source) {
		mix.FitDrive(source, &scenario.Profile{Device: scenario.Device{Blocks: 1 << 34}}, first, blocks)
	}
	eachFocused(VocabularyOf(spec.NVMe(), nil), onDrive, func(_ *Mix, steps []scenario.Step) {
		for _, step := range steps {
			inside := step.Blocks > 0 && step.LBA >= first && step.LBA+step.Blocks <= first+blocks
			require.True(t, inside || step.Verb == scenario.Flush, step)
		}
	})
}

func TestALongerRunHasNoMoreHugeRanges(t *testing.T) {
	count := func(requests int) (huge int) {
		source := choice.Seed(1)
		mix := Standard(&source, VocabularyOf(spec.NVMe(), nil))
		mix.Requests, mix.longOdds, mix.window.blocks = requests, 4, mix.Device.Blocks
		mix.useVerbs(scenario.WriteZeroes, scenario.Discard)
		for range requests {
			if mix.Request(&source).Blocks > 256 {
				huge++
			}
		}
		return huge
	}
	assert.InEpsilon(t, count(manyRequests), count(20*manyRequests), 0.1)
}
