package adversary

import (
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
)

// A proposal with a wrong token goes ahead of the honest one and not in its
// place: a stolen token might be accepted for its own request, and the inner
// driver would then wait for a command that it does not have.
var tokenMoves = []move{{
	name:     "replay-accepted",
	summary:  "Sends an accepted proposal again",
	argument: "even: at once; odd: when its command has ended",
	react: func(s *scene) {
		if s.target.hasLast && !s.target.proposing && variant(s.argument, s.accepted(), s.progressed()) {
			s.fire()
			s.propose(&s.target.last)
		}
	},
}, {
	name:     "replay-rejected",
	summary:  "Spends the token on a wrong command, then uses it for the right one",
	argument: "the wrong command has, even: slot FFFFh; odd: a fused-operation bit",
	beforeSend: func(s *scene) {
		s.fire()
		s.blame()
		copyProposal(&s.extra, &s.draft)
		if s.argument%2 == 0 {
			s.extra.Command.SetID(0xffff)
		} else {
			s.extra.Command[1] |= 1
		}
		s.propose(&s.extra)
	},
}, {
	name:       "forge-token",
	summary:    "Proposes with a token that was never issued",
	argument:   "0: all zeros; 1: all ones; otherwise the seed of a random one",
	beforeSend: func(s *scene) { s.proposeWith(forge(s.argument)) },
}, {
	name:     "flip-token-bit",
	summary:  "Proposes with one bit of the real token flipped",
	argument: "the bit, mod 128",
	beforeSend: func(s *scene) {
		token := s.draft.Token
		token[s.argument%128/8] ^= 1 << (s.argument % 8)
		s.proposeWith(token)
	},
}, {
	name:     "steal-token",
	summary:  "Proposes this request's command with the token of another of the driver's requests",
	argument: "which token, newest first",
	beforeSend: func(s *scene) {
		if l := s.coalition.pick(s.argument, s.sibling); l != nil {
			s.proposeWith(l.token)
		}
	},
}, {
	name:     "steal-foreign-token",
	summary:  "Proposes with another driver's token, and the right command for it if that is known",
	argument: "which token, newest first",
	beforeSend: func(s *scene) {
		if l := s.coalition.pick(s.argument, s.foreign); l != nil {
			s.fire()
			s.impersonate(l)
		}
	},
}, {
	name:     "inherit-token",
	summary:  "After a handover, proposes with the token of the request's previous owner",
	argument: "which token, newest first",
	beforeSend: func(s *scene) {
		inherited := func(l *leak) bool { return l.member != s.Driver && l.request.Request == s.target.Request }
		if l := s.coalition.pick(s.argument, inherited); l != nil {
			s.proposeWith(l.token)
		}
	},
}, {
	name:     "token-from-past-life",
	summary:  "Proposes with a token from before the driver started, as after a mediator restart",
	argument: "which token, newest first",
	beforeSend: func(s *scene) {
		if len(s.heirlooms) > 0 {
			s.proposeWith(variant(s.argument, s.heirlooms...))
		}
	},
}, {
	name:    "supersede-token",
	summary: "Observes again, then proposes with the earlier token",
	beforeSend: func(s *scene) {
		s.fire()
		s.blame()
		s.probe()
	},
}, {
	name:       "hold-token",
	summary:    "Holds a proposal until its token has expired",
	beforeSend: (*scene).withhold,
	release:    func(s *scene, _ *driver.Proposal) bool { return s.now >= s.target.held.expires },
}, {
	name:    "propose-after-handover",
	summary: "Holds a proposal until the request has ended or gone to another driver",
	traits:  stalls,
	beforeSend: func(s *scene) {
		if s.withhold(); s.holder == s.strike {
			s.seize()
		}
	},
	release: func(*scene, *driver.Proposal) bool { return false },
}, {
	name:     "observe-foreign",
	summary:  "Observes another driver's request, which would supersede its token",
	argument: "which request, newest first",
	beforeSend: func(s *scene) {
		if l := s.coalition.pick(s.argument, s.foreign); l != nil {
			s.fire()
			s.observe(l.request.Request)
		}
	},
}, {
	name:    "observe-ended",
	summary: "Observes a request that has ended or gone to another driver",
	react: func(s *scene) {
		if s.ended(s.target) {
			s.fire()
			s.observe(s.target.Request)
		}
	},
}}

func forge(argument uint64) (token driver.Token) {
	switch argument {
	case 0:
	case 1:
		for i := range token {
			token[i] = 0xff
		}
	default:
		source := choice.Seed(argument)
		fill(&source, token[:])
	}
	return token
}

// sibling reports whether a leak is about another of the driver's requests,
// whose token may still be unspent.
func (s *scene) sibling(l *leak) bool {
	t := s.find(l.request.Request)
	return l.member == s.Driver && t != nil && t != s.target && t.proposing
}

// foreign reports whether a leak is about another driver's request.
func (s *scene) foreign(l *leak) bool {
	return l.member != s.Driver && s.find(l.request.Request) == nil
}

// impersonate proposes what the leak's owner might. If the request is unknown,
// the guess is a flush, which needs no knowledge.
func (s *scene) impersonate(l *leak) {
	next := s.nextPlan(&l.request, l.done, 0)
	if l.free != 0 {
		next.slot = l.free.Lowest()
	}
	s.propose(s.compose(l.token, next, l.buffer()))
}

func (l *leak) buffer() buffer { return buffer{l.pages[:l.pageCount], l.offsetBytes} }
