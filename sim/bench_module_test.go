package sim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim/internal/generate"
)

// BenchmarkWasm reports the rate of the reference driver as a module, over its rate as a Go
// value. The C sample makes the same choices, so all three do the very same runs.
func BenchmarkWasm(b *testing.B) {
	open := func(path string) driver.Factory {
		program, err := wasm.Open(b.Context(), testbuild.Read(b, path), wasm.Config{CacheDir: wasm.DefaultCacheDir()})
		require.NoError(b, err)
		b.Cleanup(func() { _ = program.Close() })
		return program.New
	}
	fromGo := open(testbuild.GoModule(b, "../mediator/confine/testdata/reference"))
	fromC := open(testbuild.CModule(b, "../corpus/drivers/c/sample.c"))
	for _, c := range []benchmarkCase{
		{"standard/without-porcupine", generate.Standard, withoutPorcupine},
		{"standard/with-porcupine", generate.Standard, Options{}},
		{"swarm/with-porcupine", generate.Draw, Options{}},
	} {
		b.Run(c.name, func(b *testing.B) {
			with := func(factory driver.Factory) *timedWork {
				c.options.Driver, c.options.Drivers = "tested", map[string]driver.Factory{"tested": factory}
				return simulation(b, 20, c.draw, c.options)
			}
			value, goModule, cModule := with(reference.New), with(fromGo), with(fromC)
			runInTurns(b, value, goModule, cModule)
			b.ReportMetric(value.perSecond(), "value-requests/s")
			b.ReportMetric(goModule.perSecond()/value.perSecond(), "go-ratio")
			b.ReportMetric(cModule.perSecond()/value.perSecond(), "c-ratio")
		})
	}
}
