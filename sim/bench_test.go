package sim

import (
	"testing"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/workload"
)

// BenchmarkRequests reports the client's requests a second, on one core with
// -cpu 1. It includes each run's set-up, read-back and checks.
func BenchmarkRequests(b *testing.B) {
	for _, c := range []struct {
		name   string
		draw   workload.Drawer
		checks check.Options
	}{
		{"standard/without-porcupine", workload.Standard, check.Options{SkipLinearizability: true}},
		{"standard/with-porcupine", workload.Standard, check.Options{}},
		{"swarm/without-porcupine", workload.Draw, check.Options{SkipLinearizability: true}},
		{"swarm/with-porcupine", workload.Draw, check.Options{}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var simulator Simulator
			var seed, requests uint64
			b.ReportAllocs()
			for b.Loop() {
				seed++
				source := choice.Seed(seed)
				result, err := simulator.runMix(&source, Options{Checks: c.checks}, c.draw, nil)
				if err != nil || result.Verdict != Pass {
					b.Fatalf("seed %d: %v, %+v", seed, err, result)
				}
				requests += result.Coverage.Requests
			}
			b.ReportMetric(float64(requests)/b.Elapsed().Seconds(), "requests/s")
		})
	}
}
