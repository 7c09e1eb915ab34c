package seed

import (
	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
)

// The moves that need what a focus brings about, each as often as its share of the draws.
var (
	movesForOverlaps = builtIns("overlap-outstanding", "overlap-outstanding", "overlap-outstanding", "overlap-reshaped", "overlap-reshaped", "race-range", "race-range")
	movesForCrowds   = builtIns("propose-when-full", "propose-when-full", "edge-slot", "occupied-slot", "pick-slot", "race-slot", "race-completion",
		"overlap-outstanding", "overlap-outstanding", "replay-forgotten", "observe-again", "reuse-old-token")
	movesForHolds = builtIns("overlap-outstanding", "overlap-outstanding", "race-range", "propose-when-full", "dawdle")
	pastEnd       = builtIn("piece-past-end")
	// movesOfRareChance need a kind of request that few runs have many of.
	movesOfRareChance = builtIns("never-flush", "never-flush", "write-through-without-fua", "flush-never-sent", "rare-trigger",
		"command-id-sticks", "mix-fua", "untrusted-fua", "flush-in-flight", "second-flush", "leave-one-block", "crowd-out")

	manyRanges, inheritToken, starve = builtIn("many-ranges"), builtIn("inherit-token"), builtIn("starve")
	pickSlot, flood                  = builtIn("pick-slot"), builtIn("flood")
)

func builtIns(names ...string) (moves []adversary.Move) {
	for _, name := range names {
		moves = append(moves, builtIn(name))
	}
	return moves
}

// aimAtFocus arms the moves that suit the run's focus, on the request that is about to be submitted.
func (s *Scheduler) aimAtFocus(dispatch *driver.Dispatch, place int) {
	source := s.source
	try := func(move adversary.Move, argument uint64) {
		if s.run.MoveApplies(move, dispatch) && (!move.Stalls() || s.mayStall()) {
			s.arm(scenario.RequestID(dispatch.Request), move, argument)
		}
	}
	switch s.mix.Focus {
	case generate.Overlaps:
		try(choice.Pick(source, movesForOverlaps...), source.Below(1<<16))
		if source.OneIn(2) {
			try(manyRanges, choice.Pick[uint64](source, 0, 1, 253, 254))
		}
	case generate.FullQueue, generate.ManyPending:
		if source.OneIn(2) {
			try(choice.Pick(source, movesForCrowds...), source.Below(256))
		}
	case generate.Holds:
		if place < s.mix.Drivers {
			try(choice.Pick(source, movesForHolds...), source.Below(2))
		}
	case generate.LastSlot:
		try(pickSlot, 0)
	case generate.LargeDiscards:
		if source.OneIn(2) {
			try(manyRanges, source.Below(2))
		}
	case generate.Barrages:
		if source.OneIn(3) {
			try(choice.Pick(source, movesOfRareChance...), source.Below(4))
		}
	}
	// A barrage seldom lasts until the last piece, and one block too many there is within the device's limit.
	if s.mix.BarrageOdds == 1 && s.run.MoveApplies(needsPieces, dispatch) && source.OneIn(2) {
		try(pastEnd, 0)
	}
	if source.OneIn(s.mix.BarrageOdds) {
		s.startBarrage(dispatch)
	}
}

// armHeir has the fallback try the tokens of the driver that is about to lose a request to it.
func (s *Scheduler) armHeir() {
	if s.mix.Fallback {
		heir := s.run.CurrentDriver(scenario.DriverID(s.mix.Drivers + 1))
		s.run.Do(scenario.Step{Verb: scenario.Move, Driver: heir, Name: inheritToken.String(), Argument: s.source.Below(2)})
	}
}
