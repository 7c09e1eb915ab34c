// Package adversary turns any driver into a Byzantine one.
//
// A [Driver] wraps an honest driver and passes everything through, until it is
// armed with a [Strike]: one [Move], aimed at one request or at any. It knows
// only what drivers are told, and what its [Coalition] has overheard.
package adversary

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/mediator/driver"
)

// Move is one way to misbehave. Zero is none. Store a move by its name: names
// and the meaning of arguments never change, but numbers may.
type Move uint8

type trait uint8

const (
	// stalls keeps the request from finishing. It implies lasts.
	stalls trait = 1 << iota
	// lasts keeps the hooks running for the struck request until it ends.
	lasts
	permitted
	tampers
)

// A move is its description and its hooks. Most have one hook.
type move struct {
	name, summary string
	// argument says what a strike's argument means, if anything.
	argument       string
	family, source string
	traits         trait
	applies        filter

	// The inner driver's proposal goes through these three in turn. The first
	// two fire by changing something; the others call scene.fire.
	replan     func(*scene, *plan)
	rewrite    func(*scene, *driver.Proposal)
	beforeSend func(*scene)
	// react sees each event about the request before the inner driver does.
	react func(*scene)
	// release says whether the event ends the wait of a withheld proposal.
	release func(*scene, *driver.Proposal) bool
	// followUp gets the observation that scene.probe asked for.
	followUp func(*scene)
}

var catalogue = slices.Concat(
	[]move{{name: "none", applies: func(*driver.Hello, *driver.Dispatch) bool { return false }}},
	family("tokens", tokenMoves),
	family("races", raceMoves),
	family("fields", fieldMoves),
	family("pieces", pieceMoves),
	family("memory", memoryMoves),
	family("discards", discardMoves),
	family("durability", durabilityMoves),
	family("permitted", permittedMoves),
	family("availability", availabilityMoves),
	family("driver-bugs", bugMoves),
)

func family(name string, moves []move) []move {
	for i := range moves {
		moves[i].family = name
	}
	return moves
}

// Moves lists the built-in moves, family by family. [Defined] lists the others.
func Moves() []Move {
	moves := make([]Move, len(catalogue)-1)
	for i := range moves {
		moves[i] = Move(i + 1)
	}
	return moves
}

// Lookup finds a built-in or defined move by its name.
func Lookup(name string) (Move, bool) {
	for i := 1; i < len(catalogue); i++ {
		if catalogue[i].name == name {
			return Move(i), true
		}
	}
	for _, m := range Defined() {
		if m.String() == name {
			return m, true
		}
	}
	return 0, false
}

func (m Move) entry() *move {
	if int(m) < len(catalogue) {
		return &catalogue[m]
	}
	return cmp.Or(defined[m].Load(), &catalogue[0])
}

// String returns the name that scenario files use.
func (m Move) String() string { return m.entry().name }

// Summary says in a line what the move does.
func (m Move) Summary() string { return m.entry().summary }

// Source names the public fix that a driver bug comes from. Other moves have none.
func (m Move) Source() string { return m.entry().source }

// Family names the group of moves that attack the same thing.
func (m Move) Family() string { return m.entry().family }

// Stalls reports whether the struck request may need a fallback driver or its deadline to end.
func (m Move) Stalls() bool { return m.entry().traits&stalls != 0 }

// Permitted reports whether the move makes only choices that the mediator must allow.
func (m Move) Permitted() bool { return m.entry().traits&permitted != 0 }

// Tampers reports whether the move's proposals are to be passed to [Driver.Tamper].
func (m Move) Tampers() bool { return m.entry().traits&tampers != 0 }

// Applies reports whether the move could ever fire on the request. Whether it
// does also depends on the argument, the buffer's offset and other requests.
func (m Move) Applies(hello *driver.Hello, request *driver.Dispatch) bool {
	return m.entry().fits(hello, request)
}

func (m *move) fits(hello *driver.Hello, request *driver.Dispatch) bool {
	return m.applies == nil || m.applies(hello, request)
}

// Always, as a strike's Times, never runs out.
const Always = -1

// Strike is an order to make a move as soon as it can apply.
type Strike struct {
	Move Move
	// Request is the one to strike. Zero is any of the driver's.
	Request driver.RequestID
	// Argument picks the variant. Every value is valid, and 0 is the plainest.
	Argument uint64
	// Times is how often to fire. Zero is once.
	Times int
}
