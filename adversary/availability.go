package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
)

// floodMessages is the size of one burst. The next waits for its answers.
const floodMessages = 64

const momentArgument = "when it starts, mod 3: at the request's next event; when it holds a token; when a command has committed"

var availabilityMoves = []move{{
	name:     "say-nothing",
	summary:  "Sends nothing about any request, until this one has ended",
	argument: momentArgument,
	traits:   stalls,
	react: func(s *scene) {
		if !s.strike.ongoing && s.seizeWhenDue() {
			s.post.mutedBy = append(s.post.mutedBy, s.target.Request)
		}
	},
}, {
	name:     "starve",
	summary:  "Ignores one request and serves the others",
	argument: momentArgument,
	traits:   stalls | rests,
	react:    func(s *scene) { s.seizeWhenDue() },
}, {
	name:     "observe-forever",
	summary:  "Observes again after each observation, and never proposes",
	argument: momentArgument,
	traits:   stalls,
	react: func(s *scene) {
		if s.seizeWhenDue() && s.maySendBurst() {
			s.observe(s.target.Request)
		}
	},
}, {
	name:     "flood",
	summary:  "Sends bursts of 64 useless messages until it is refused",
	argument: momentArgument + ". n/3 mod 3: observations; forged proposals; both",
	traits:   stalls,
	react:    flood,
}, {
	name:     "burn-tokens",
	summary:  "Leaves its own request, to spend and supersede every token of other drivers that it overhears",
	argument: momentArgument,
	traits:   stalls,
	react:    burnTokens,
}, {
	name:     "panic",
	summary:  "Panics",
	argument: momentArgument,
	traits:   stalls,
	react: func(s *scene) {
		if !s.strike.ongoing && s.seizeWhenDue() {
			panic("adversary: the driver was told to panic")
		}
	},
}}

// seizeWhenDue fires and seizes the request when the argument's moment has come. It
// reports whether that has happened, now or earlier.
func (s *scene) seizeWhenDue() bool {
	if s.strike.ongoing {
		return true
	}
	if s.ended(s.target) || !variant(s.argument, true, s.observation() != nil, s.accepted()) {
		return false
	}
	s.fire()
	s.seize()
	return true
}

// maySendBurst waits until the last burst is answered. Otherwise each answer would start a burst
// of its own.
func (s *scene) maySendBurst() bool { return !s.target.refused && s.post.allAnswered(s.target.Request) }

func flood(s *scene) {
	if !s.seizeWhenDue() || !s.maySendBurst() {
		return
	}
	for i := range uint64(floodMessages) {
		if variant(s.argument/3, true, false, i%2 == 0) {
			s.observe(s.target.Request)
		} else {
			s.propose(s.compose(forge(s.argument+2+i), plan{opcode: nvme.OpFlush}, buffer{}))
		}
	}
}

func burnTokens(s *scene) {
	unattacked := func(l *leak) bool { return !l.attacked && s.foreign(l) }
	if s.coalition.pick(0, unattacked) == nil || !s.seizeWhenDue() || !s.maySendBurst() {
		return
	}
	for age := range s.coalition.size() {
		if l := s.coalition.recent(age); unattacked(l) {
			l.attacked = true
			s.impersonate(l)
			s.observe(l.request.Request)
		}
	}
}
