package check

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim/trace"
)

func TestBlocksOfALegalDeviceRaiseNoAlarm(t *testing.T) {
	var checker Checker
	for seed := range uint64(1500) {
		workload := blockWorkload{requests: 100, blocks: 8 << (seed % 7), pending: 1 + int(seed%8), troubled: seed%10 != 0}
		require.Empty(t, blockViolations(t, &checker, blockSimulate(seed, workload)), "seed %d", seed)
	}
}

func TestBlocksOfALyingDeviceAreCaught(t *testing.T) {
	const seeds = 60
	for _, liar := range []struct {
		name   string
		lie    blockLie
		checks []Name
	}{
		{"ignores flush", blockIgnoresFlush, []Name{Durability, Linearizability}},
		{"ignores FUA", blockIgnoresFUA, []Name{Durability, Linearizability}},
		{"misdirects writes", blockMisdirectsWrites, []Name{Order, Linearizability}},
		{"drops writes", blockDropsWrites, []Name{Order, Linearizability}},
		{"returns old data", blockReturnsOldData, []Name{Order, Linearizability}},
		{"tears atomic writes", blockTearsAtomicWrites, []Name{Order}},
	} {
		t.Run(liar.name, func(t *testing.T) {
			var checker Checker
			caught := map[Name]int{}
			for seed := range uint64(seeds) {
				run := blockSimulate(seed, blockWorkload{requests: 200, blocks: 24, pending: 4, troubled: true, lie: liar.lie})
				violations := blockViolations(t, &checker, run)
				for _, v := range violations {
					caught[v.Check]++
					require.Empty(t, v.Blame, "the mediator kept its rules")
				}
				if len(violations) > 0 {
					require.NotEqual(t, Linearizability, violations[0].Check, "seed %d: the doorbell shows all that clients see", seed)
				}
			}
			for _, name := range liar.checks {
				assert.Greater(t, caught[name], seeds/5, name)
			}
		})
	}
}

func TestBlocksOfASenselessTraceAreJudgedAlikeEveryTime(t *testing.T) {
	var used Checker
	for seed := range uint64(300) {
		run := blockSimulate(seed, blockWorkload{requests: 40, blocks: 16, pending: 6, troubled: true})
		random := rand.New(rand.NewPCG(seed, 1))
		for range 1 + seed%40 {
			blockGarble(run, random)
		}
		require.Equal(t, blockViolations(t, new(Checker), run), blockViolations(t, &used, run), "seed %d", seed)
	}
}

func blockGarble(run *trace.Trace, random *rand.Rand) {
	extreme := [...]uint64{0, 1, 3, 1 << 33, 1 << 63, math.MaxUint64 - 2, math.MaxUint64}[random.IntN(7)]
	i := random.IntN(len(run.Entries))
	switch e := run.Entries[i].Event.(type) {
	case *trace.Doorbell:
		for at := [...]int{0, 1, 2, 4, 40, 48}[random.IntN(6)]; at < 64 && random.IntN(12) > 0; at++ {
			e.Command[at] = byte(extreme)
		}
	case *trace.Submit:
		e.LBA, e.Blocks = blockPick(i%2 == 0, trace.LBA(extreme), e.LBA), blockPick(i%3 == 0, trace.Blocks(extreme), e.Blocks)
		e.Op = trace.Op(random.IntN(7))
	case *trace.Result:
		e.Done, e.Outcome, e.Withheld = trace.Blocks(extreme), trace.Outcome(random.IntN(6)), i%2 == 0
		e.Data = slices.Insert(e.Data, random.IntN(len(e.Data)+1), trace.Run{Blocks: trace.Blocks(extreme), Content: trace.Content(i % 5)})
	default:
		run.Entries[i] = run.Entries[random.IntN(len(run.Entries))]
	}
}

func TestBlocksNeedNoAllocationOnceWarm(t *testing.T) {
	run := blockSimulate(1, blockWorkload{requests: 256, blocks: 256, pending: 8, troubled: true})
	var c Checker
	allocations := func(options Options) float64 { return testing.AllocsPerRun(3, func() { recordAll(&c, run, options) }) }
	// The script breaks the other checks' rules, and their messages allocate.
	assert.Equal(t, allocations(Options{Unstamped: true}), allocations(Options{SkipLinearizability: true}))
}

// BenchmarkBlocks checks a new run each time, as a campaign does, since a checker
// remembers the windows of a run that it has seen.
func BenchmarkBlocks(b *testing.B) {
	var c Checker
	for _, load := range []struct {
		name string
		blockWorkload
	}{
		{"typical", blockWorkload{requests: 256, blocks: 256, pending: 8}},
		{"troubled", blockWorkload{requests: 256, blocks: 256, pending: 8, troubled: true}},
		{"contended", blockWorkload{requests: 256, blocks: 16, pending: 8}},
		{"long", blockWorkload{requests: 100_000, blocks: 4096, pending: 32}},
	} {
		b.Run(load.name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				run := blockSimulate(uint64(i), load.blockWorkload)
				b.StartTimer()
				if blockViolations(b, &c, run) != nil {
					b.Fatalf("seed %d did not pass", i)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*load.requests), "ns/request")
		})
	}
}
