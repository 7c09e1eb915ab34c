package campaign_test

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
)

func runToPass(b *testing.B, config campaign.Config) {
	summary, err := campaign.Run(b.Context(), config)
	require.NoError(b, err)
	require.Equal(b, sim.Pass, summary.Verdict)
}

// BenchmarkDefaultCampaign is the work that cmd/doorbell/default.pgo is a profile of.
func BenchmarkDefaultCampaign(b *testing.B) {
	const seeds = 3000
	for first := uint64(1); b.Loop(); first += seeds {
		runToPass(b, campaign.Config{FirstSeed: first, Seeds: seeds})
	}
}

// BenchmarkTwoCores runs the same default seeds on one core and on two. The speedup
// is by the wall clock, and so needs two idle cores. The ratio of processor times does not.
func BenchmarkTwoCores(b *testing.B) {
	const seeds = 2000
	if runtime.NumCPU() < 2 {
		b.Skip("it needs two cores")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var wall, processor [3]time.Duration
	for first := uint64(1); b.Loop(); first += seeds {
		for cores := 1; cores <= 2; cores++ {
			runtime.GOMAXPROCS(cores)
			processor[cores] += testenv.ProcessorTime(func() {
				start := time.Now()
				runToPass(b, campaign.Config{FirstSeed: first, Seeds: seeds, Jobs: cores})
				wall[cores] += time.Since(start)
			})
		}
	}
	b.ReportMetric(wall[1].Seconds()/wall[2].Seconds(), "speedup")
	b.ReportMetric(processor[2].Seconds()/processor[1].Seconds(), "processor-time-ratio")
}

// BenchmarkMemory reports the most that the process held of the system's memory
// after any run of a campaign with two jobs: in the first tenth, and in all of it.
func BenchmarkMemory(b *testing.B) {
	const seeds = 50_000
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	var early, peak float64
	for b.Loop() {
		runs := 0
		runToPass(b, campaign.Config{FirstSeed: 1, Seeds: seeds, Jobs: 2, OnResult: func(uint64, *sim.Result) {
			metrics.Read(samples)
			peak = max(peak, float64(samples[0].Value.Uint64()-samples[1].Value.Uint64())/1e6)
			if runs++; runs == seeds/10 {
				early = peak
			}
		}})
	}
	b.ReportMetric(early, "MB@5000")
	b.ReportMetric(peak, "MB@50000")
}
