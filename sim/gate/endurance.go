package gate

import (
	"slices"

	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	// enduranceCommands is what a counter of 16 bits cannot hold.
	enduranceCommands = 1 << 16
	// afterwards is how many requests of every kind then meet the driver at once.
	afterwards = 24
)

// shortRequests take one command each. The cheapest come first.
var shortRequests = []scenario.Step{
	{Verb: scenario.Flush}, {Verb: scenario.Read, Blocks: 1}, {Verb: scenario.Write, Blocks: 1},
	{Verb: scenario.WriteZeroes, Blocks: 1}, {Verb: scenario.Discard, Blocks: 1},
}

// endurance takes one instance of the driver past 65,535 commands, and then fills the slots.
//
// The soak gets there too, but a few long requests make a scenario that can be read: so where the
// device is ours to choose, this run discards one block at a time. Elsewhere each command is a request.
func endurance(c *Config) []testCase {
	s := setting{device: scenario.Device{DiscardBlocks: 1}}
	if c.Profile != nil {
		s.device = c.Profile.Device
	}
	b := newBuilder("the endurance run", s)
	long := scenario.Step{Verb: scenario.Discard, Blocks: maxPieces}
	isAllowed := func(request scenario.Step) bool { return c.allows(b.device, request) }
	if c.Profile == nil && isAllowed(long) {
		b.repeat(long, enduranceCommands/maxPieces)
	} else if i := slices.IndexFunc(shortRequests, isAllowed); i >= 0 {
		b.repeat(shortRequests[i], enduranceCommands)
	}
	b.mixed(afterwards)
	if script := c.fit(b.script); script != nil {
		return []testCase{{name: script.File, script: script}}
	}
	return nil
}

func (b *builder) repeat(request scenario.Step, times int) {
	for range times {
		b.one(request)
	}
}
