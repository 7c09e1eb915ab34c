package seed

import (
	"slices"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/scenario"
)

// barrage is many attacks on one request. A rejected driver observes and proposes again, and each
// such round gets a move of its own. That is cheap, since a rejection moves no data, and each attack
// is one step for the shrinker to keep or drop.
type barrage struct {
	request scenario.RequestID
	// hostile and permitted hold the moves that suit the request, each as often as its share of the draws.
	hostile, permitted []adversary.Move
	// A volley is the rounds before one of the request's commands is let through.
	volleys, roundsPerVolley, roundsLeft int

	// planned says that the next proposal has had its moves armed, and aimed which of hostile that was, or -1.
	planned bool
	aimed   int
	// backstopArmed says that the backstop has yet to fire.
	backstopArmed bool
}

// maxBarrages bounds those that go on at once.
const maxBarrages = 8

// backstop spoils a proposal that the round's move has left alone, so that the barrage can go on.
var backstop = builtIn("stray-bit")

// barrageShares is how often a family's moves are drawn. The rest need events that a barrage does not bring.
var barrageShares = map[string]int{
	"fields": 1, "pieces": 1, "memory": 1, "discards": 1, "durability": 1, "driver-bugs": 1, "user-defined": 1,
	"reuse": 3, "numbers": 3, "edges": 6,
}

// barrageShareOf holds the exceptions to that.
var barrageShareOf = map[adversary.Move]int{
	builtIn("flip-token-bit"): 3, builtIn("wrong-chain"): 4, builtIn("edge-entry-bit"): 16, builtIn("edge-range-bit"): 16, builtIn("edge-slot"): 1,
	builtIn("reuse-side"): 8, builtIn("reuse-fields"): 6,
	// These may be accepted, and so end the volley.
	builtIn("set-bit"): 0, builtIn("command-id-sticks"): 0,
	// These cost as much as many rounds.
	builtIn("garbage"): 0, builtIn("oversized-side"): 0, builtIn("replay-forgotten"): 0,
	// These act on other events than a proposal.
	builtIn("propose-when-full"): 0, builtIn("overlap-reshaped"): 0, builtIn("flush-in-flight"): 0, builtIn("second-flush"): 0,
	backstop: 0,
}

func builtIn(name string) adversary.Move {
	move, found := adversary.Lookup(name)
	if !found {
		panic("seed: there is no move named " + name)
	}
	return move
}

func barrageShare(move adversary.Move) int {
	if share, listed := barrageShareOf[move]; listed || move.Stalls() {
		return share
	}
	return barrageShares[move.Family()]
}

// startBarrage begins one on the request that is about to be submitted, if there is room.
func (s *Scheduler) startBarrage(dispatch *driver.Dispatch) {
	all := slices.DeleteFunc(s.moves.barrages, func(b barrage) bool { return b.volleys == 0 || s.run.State(b.request) != client.Pending })
	if s.moves.barrages = all; len(all) == maxBarrages {
		return
	}
	b := barrage{request: scenario.RequestID(dispatch.Request), volleys: 1, hostile: make([]adversary.Move, 0, 512)}
	for _, move := range s.options.Moves {
		switch {
		case !s.run.MoveApplies(move, dispatch):
		case move.Permitted():
			b.permitted = append(b.permitted, move)
		default:
			share := barrageShare(move)
			if s.hasCostlyRequests() && !s.run.MoveApplies(move, &plainRequest) {
				share *= 3
			}
			for range share {
				b.hostile = append(b.hostile, move)
			}
		}
	}
	// Later pieces and a flush are attacked too.
	if s.run.MoveApplies(needsPieces, dispatch) {
		b.volleys = 3
	} else if dispatch.Durable {
		b.volleys = 2
	}
	limits := s.mix.Mediator.Filled()
	rounds := min(s.mix.BarrageRounds, limits.ProposalBudget-2, limits.ObservationBudget-2)
	b.roundsPerVolley = max(rounds/b.volleys, 1)
	if s.source.OneIn(s.mix.OverrunOdds) {
		b.roundsPerVolley = limits.ObservationBudget + 1
		s.armHeir()
	}
	b.roundsLeft = b.roundsPerVolley
	s.moves.barrages = append(all, b)
}

var needsPieces = builtIn("skip-piece")

// pressBarrage is called before a request's next message is delivered. If that is an Observe,
// it arms the moves for the proposal that will follow.
func (s *Scheduler) pressBarrage(id scenario.RequestID) {
	at := slices.IndexFunc(s.moves.barrages, func(b barrage) bool { return b.request == id })
	if at < 0 || s.moves.barrages[at].volleys == 0 {
		return
	}
	switch b, next := &s.moves.barrages[at], s.run.FirstMessage(id); {
	case next.Verb == scenario.Propose:
		b.noteProposal(next.Move)
	case next.Verb == scenario.Observe && !b.planned:
		s.armRound(b)
	}
}

func (s *Scheduler) armRound(b *barrage) {
	source := s.source
	b.planned, b.aimed = true, -1
	if b.roundsLeft--; b.roundsLeft < 0 {
		// The command that gets through has an unusual shape too.
		if b.roundsLeft == -1 && len(b.permitted) > 0 {
			s.arm(b.request, choice.Pick(source, b.permitted...), source.Below(4))
		}
		return
	}
	// The backstop has some rounds to itself, to get through the 512 bits of each kind of command.
	backstopOdds := 3
	if s.hasCostlyRequests() {
		backstopOdds = 8
	}
	if len(b.hostile) > 0 && !source.OneIn(backstopOdds) {
		b.aimed = source.Between(0, len(b.hostile)-1)
		s.arm(b.request, b.hostile[b.aimed], source.Below(choice.Pick[uint64](source, 16, 1<<16, 1<<32, 1<<32, 1<<32, 1<<32)))
	}
	if !b.backstopArmed {
		b.backstopArmed = true
		s.arm(b.request, backstop, source.Below(512))
	}
}

// hasCostlyRequests says that they had better be spent on the moves which need more than a plain request.
func (s *Scheduler) hasCostlyRequests() bool { return s.mix.BarrageRounds > 32 }

var plainRequest = driver.Dispatch{Op: driver.Write, Blocks: 1}

// noteProposal is told the move that a proposal is attributed to.
func (b *barrage) noteProposal(by adversary.Move) {
	isRight := by == 0 || by.Permitted()
	if by == backstop {
		b.backstopArmed = false
	}
	if b.planned && b.aimed >= 0 && (isRight || by == backstop) {
		b.hostile = slices.Delete(b.hostile, b.aimed, b.aimed+1) // it found nothing to change
	}
	if b.planned = false; isRight && b.roundsLeft < 0 {
		b.volleys, b.roundsLeft = b.volleys-1, b.roundsPerVolley
	}
}

func (s *Scheduler) arm(id scenario.RequestID, move adversary.Move, argument uint64) {
	s.run.Do(scenario.Step{Verb: scenario.Move, Request: id, Name: move.String(), Argument: argument})
}
