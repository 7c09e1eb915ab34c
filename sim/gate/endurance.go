package gate

import "github.com/doorbell/doorbell/sim/scenario"

const (
	// enduranceCommands is what a counter of 16 bits cannot hold.
	enduranceCommands = 1 << 16
	// afterwards is how many requests of every kind then meet the driver at once.
	afterwards = 24
)

// endurance takes one instance of the driver past 65,535 commands, and then fills the slots.
//
// It is most of the gate's work. A piece costs a driver three events where a request costs
// four, and a few long requests make a scenario that can be read: so where the device is ours
// to choose, it discards one block at a time. Elsewhere each command is a request.
func endurance(c *Config) []*scenario.Scenario {
	s := setting{device: scenario.Device{DiscardBlocks: 1}}
	if c.Profile != nil {
		s.device = c.Profile.Device
	}
	b := newBuilder("the endurance run", s)
	long := scenario.Step{Verb: scenario.Discard, Blocks: maxPieces}
	if c.Profile == nil && c.allows(b.device, long) {
		b.repeat(long, enduranceCommands/maxPieces)
	} else if short, ok := c.cheapestRequest(b.device); ok {
		b.repeat(short, enduranceCommands)
	}
	b.mixed(afterwards)
	if script := c.fit(b.script); script != nil {
		return []*scenario.Scenario{script}
	}
	return nil
}

func (b *builder) repeat(request scenario.Step, times int) {
	for range times {
		b.one(request)
	}
}

func (c *Config) cheapestRequest(device scenario.Device) (scenario.Step, bool) {
	for _, request := range []scenario.Step{
		{Verb: scenario.Flush}, {Verb: scenario.Read, Blocks: 1}, {Verb: scenario.Write, Blocks: 1},
		{Verb: scenario.WriteZeroes, Blocks: 1}, {Verb: scenario.Discard, Blocks: 1},
	} {
		if c.allows(device, request) {
			return request, true
		}
	}
	return scenario.Step{}, false
}
