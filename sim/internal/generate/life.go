package generate

import (
	"time"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/scenario"
)

// LongLife draws a mix in which one mediator sends over 65,536 commands, so that any count of 16 bits wraps. Most are
// pieces of discards, which are the cheapest. Its faults and crashes wait until then.
func LongLife(s *choice.Source, vocabulary Vocabulary) Mix {
	m := Mix{
		Device:   scenario.Device{DiscardBlocks: 1, QueueEntries: choice.Pick(s, 128, 128, 7)}.Filled(),
		Mediator: scenario.Mediator{Depth: choice.Pick(s, 3, 4, 8, 16), Log: choice.Pick(s, "memory", "always", "intents")},
		Requests: 7000, Window: 1, Drivers: choice.Pick(s, 1, 1, 2), Fallback: true,
		MoveOdds: 24, NoStalls: true, Faults: true, Crashes: true, LongLived: true,
		DeviceDelay: choice.Pick[time.Duration](s, 2, 50) * time.Microsecond,
		vocabulary:  vocabulary, durableOdds: 4, offsetOdds: 4, scatterOdds: 4, shortBlocks: 2,
		zones: []zone{{0, 512}}, window: zone{0, 1 << 20},
	}
	m.drawVerbs(s)
	m.useVerbs(scenario.Read, scenario.Read, scenario.Write, scenario.Write, scenario.Flush, scenario.WriteZeroes, scenario.Discard, scenario.Discard)
	return m
}

// longLifePieces is the length of such a run's discards.
const longLifePieces = 40
