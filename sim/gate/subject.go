package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/gate/internal/constants"
	"github.com/doorbell/doorbell/sim/gate/internal/probe"
)

// subject is the gated driver, and what can be seen of its code. Of a Go value, nothing can.
type subject struct {
	Artifact
	factory driver.Factory
	// hasCode says that the driver came as a file, in which the constants were found.
	hasCode   bool
	constants []uint64
	// freesAtOnce says that it is known to have no garbage collector.
	freesAtOnce bool

	// module and traced are the instrumented form of a wasm module. Without them, untraceable may say why.
	module      *probe.Module
	traced      confine.Program
	untraceable error
}

// inspect reads a driver's code. Call close afterwards.
func (s *subject) inspect(ctx context.Context, opened *artifact.Driver) {
	if s.hasCode = true; opened.Kind == artifact.Executable {
		var isGo bool
		s.constants, isGo = constants.Of(opened.Image)
		s.freesAtOnce = !isGo
		return
	}
	module, err := probe.Instrument(opened.Image)
	if err == nil {
		s.constants, s.freesAtOnce = module.Constants, !module.IsGo
		s.traced, err = wasm.Open(ctx, module.Binary, tracingLimits(opened.Wasm))
	}
	if s.untraceable = err; err == nil {
		s.module = module
	}
}

// tracingLimits leave room for the log and its upkeep, over the defaults or the user's limits.
func tracingLimits(c wasm.Config) wasm.Config {
	const slower, most = 32, 1 << 50
	c.MemoryBytes = min(cmp.Or(c.MemoryBytes, 64<<20)+probe.LogBytes, 2<<30)
	c.Fuel, c.FuelPerEvent = slower*min(cmp.Or(c.Fuel, 50_000_000), most), slower*min(cmp.Or(c.FuelPerEvent, 500_000), most)
	return c
}

func (s *subject) close() {
	if s.traced != nil {
		_ = s.traced.Close() // it holds nothing that the result depends on
	}
}

// ways has, for each site of a traced driver, a bit for each way that it has gone.
type ways []uint64

func (s *subject) newWays() ways {
	if s.module == nil {
		return nil
	}
	return make(ways, len(s.module.Sites))
}

// take returns a copy, and clears w.
func (w ways) take() ways {
	defer clear(w)
	return slices.Clone(w)
}
