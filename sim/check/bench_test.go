package check_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/trace"
)

// BenchmarkMemory reports the memory that a Checker holds at the end of a long seeded run.
func BenchmarkMemory(b *testing.B) {
	liveBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // pools are emptied by the second
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	// Seed 46 has blocks that are never idle. Seed 90 has a write that stays pending while thousands pass it.
	for _, seed := range []uint64{1, 46, 90} {
		for _, requests := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("seed=%d/requests=%d", seed, requests), func(b *testing.B) {
				for b.Loop() {
					// The checker rides along as a custom check, so that it outlives the simulator.
					checker := new(check.Checker)
					second := check.Custom{Name: "second", New: func(setup *trace.Setup) func(trace.Entry) error {
						checker.Begin(setup, check.Options{FlatMemory: true})
						return func(entry trace.Entry) error { checker.Record(entry); return nil }
					}}
					_, err := sim.RunSeed(seed, sim.Options{
						Shape: sim.Shape{Requests: requests}, DiscardTrace: true, Checks: check.Options{Unstamped: true}, CustomChecks: []check.Custom{second},
					})
					require.NoError(b, err)
					require.Zero(b, checker.Report())
					with := liveBytes()
					*checker = check.Checker{}
					b.ReportMetric((with-liveBytes())/1e6, "MB")
				}
			})
		}
	}
}
