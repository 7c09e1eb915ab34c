package sim

import (
	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
)

// hostility is which moves a run has, and who makes them.
type hostility struct {
	moves []adversary.Move
	// The drivers in the first so many places are Byzantine.
	drivers int
	// fallback is set when even the fallback is.
	fallback bool
}

const (
	// aimingTries is how many moves are drawn in search of one that can apply.
	aimingTries = 4
	// Requests of hugeBlocks are too rare to be spent on moves that any request would do for.
	hugeBlocks = 512
	// A flood on each of a thousand requests would fill hundreds of megabytes with its
	// trace. So no move that stalls is armed while moves have sent more than this.
	baseHostileMessages, hostileMessagesPerRequest = 1 << 15, 16
)

func drawHostility(source *choice.Source, mix *generate.Mix) hostility {
	h := hostility{moves: allMoves, drivers: source.Between(1, mix.Drivers), fallback: mix.Fallback && mix.Faults && source.OneIn(4)}
	if mix.MoveKinds > 0 {
		h.moves = nil
		for range mix.MoveKinds {
			h.moves = append(h.moves, choice.Pick(source, allMoves...))
		}
	}
	return h
}

// armMoves decides what lies in wait for the request that is about to be submitted.
func (s *swarm) armMoves(request *scenario.Step, place int) {
	if place >= s.hostility.drivers || !s.source.OneIn(s.mix.MoveOdds) {
		return
	}
	dispatch := driver.Dispatch{
		Request: driver.RequestID(request.Request), Op: driverOps[traceOps[request.Verb]],
		LBA: nvme.LBA(request.LBA), Blocks: nvme.Blocks(request.Blocks), Durable: request.Durable,
	}
	for range choice.Pick(s.source, 1, 1, 1, 2, 3) {
		if step, ok := s.drawMove(&dispatch); ok {
			step.Request = request.Request
			s.do(step)
		}
	}
	if s.hostility.fallback && s.source.OneIn(4) {
		if step, ok := s.drawMove(&dispatch); ok {
			step.Driver, step.Always = scenario.DriverID(s.world.guests[s.mix.Drivers].heir().id), false
			s.do(step)
		}
	}
}

func (s *swarm) drawMove(dispatch *driver.Dispatch) (scenario.Step, bool) {
	source, hello := s.source, &s.world.guests[0].hello
	for try := range aimingTries {
		moves := s.hostility.moves
		switch {
		case try == 0 && dispatch.Blocks >= hugeBlocks && source.OneIn(2):
			moves = movesForSize(hello, dispatch)
		case try == aimingTries-1:
			moves = allMoves // the run's few may suit none of its requests
		}
		move := choice.Pick(source, moves...)
		if !move.Applies(hello, dispatch) || move.Stalls() && !s.mayStall() {
			continue
		}
		step := scenario.Step{Verb: scenario.Move, Name: move.String()}
		step.Argument = source.Below(choice.Pick[uint64](source, 4, 16, 512, 512, 1<<16, 1<<63))
		step.Times = choice.Pick(source, 0, 0, 0, 0, 2, 5)
		// The worst permitted choice, made for ever, is only slow.
		if step.Always = !move.Permitted() && source.OneIn(24); step.Always {
			step.Times = 0
		}
		return step, true
	}
	return scenario.Step{}, false
}

func (s *swarm) mayStall() bool {
	return !s.mix.NoStalls && s.world.hostileMessages <= baseHostileMessages+hostileMessagesPerRequest*s.submitted
}

// movesForSize returns the moves that need a request this large, or all if none does.
func movesForSize(hello *driver.Hello, huge *driver.Dispatch) (moves []adversary.Move) {
	smaller := *huge
	smaller.Blocks = hugeBlocks / 2
	for _, move := range allMoves {
		if move.Applies(hello, huge) && !move.Applies(hello, &smaller) {
			moves = append(moves, move)
		}
	}
	if len(moves) == 0 {
		return allMoves
	}
	return moves
}
