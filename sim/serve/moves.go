package serve

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/scenario"
)

// maxDraws is how many moves are drawn in search of one that can apply to the request.
const maxDraws = 8

// move is a move that the user asked for. Unless its argument is fixed, a new one is drawn each
// time.
type move struct {
	adversary.Move
	argument uint64
	fixed    bool
}

// isDefined reports whether the move is a user's own.
func (m move) isDefined() bool { return slices.Contains(adversary.Defined(), m.Move) }

func parseMoves(names []string) (moves []move, err error) {
	for _, given := range names {
		name, argument, fixed := strings.Cut(strings.ToLower(strings.TrimSpace(given)), "=")
		m, known := move{fixed: fixed}, len(moves)
		if m.argument, err = strconv.ParseUint(argument, 10, 64); fixed && err != nil {
			return nil, fmt.Errorf("the move %q needs a whole number after its =", given)
		}
		var families []string
		for _, m.Move = range append(adversary.Moves(), adversary.Defined()...) {
			if families = append(families, m.Family()); name == "all" && !m.isDefined() || name == m.Family() || name == m.String() {
				moves = append(moves, m)
			}
		}
		if len(moves) == known {
			return nil, fmt.Errorf("there is no move or family named %q; docs/adversary.md lists the moves, and the families are: all, %s",
				name, strings.Join(slices.Compact(families), ", "))
		}
	}
	return moves, nil
}

// movePicker decides which move, if any, to arm for each request.
type movePicker struct {
	moves  []move
	odds   int
	source choice.Source
	// faults are device faults to inject as well. Only this package's tests set them.
	faults []string
}

func (h *movePicker) draw(hello *driver.Hello, request *scenario.Step) (armed []scenario.Step) {
	if len(h.faults) > 0 && h.source.OneIn(h.odds) {
		armed = append(armed, scenario.Step{Verb: scenario.Fault, Name: choice.Pick(&h.source, h.faults...), Argument: h.source.Uint64()})
	}
	if len(h.moves) == 0 || !h.source.OneIn(h.odds) {
		return armed
	}
	dispatch := driver.Dispatch{Op: client.Op(request.Verb), LBA: nvme.LBA(request.LBA), Blocks: nvme.Blocks(request.Blocks), Durable: request.Durable}
	for range maxDraws {
		// A user's code runs only inside the session, which survives its panics.
		if m := choice.Pick(&h.source, h.moves...); m.isDefined() || m.Applies(hello, &dispatch) {
			if !m.fixed {
				m.argument = h.source.Below(choice.Pick[uint64](&h.source, 4, 16, 512, 1<<16, 1<<63))
			}
			return append(armed, scenario.Step{Verb: scenario.Move, Driver: servingDriver, Name: m.String(), Argument: m.argument})
		}
	}
	return armed
}
