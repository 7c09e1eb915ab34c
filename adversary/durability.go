package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
)

var durabilityMoves = []move{{
	name:     "flush-early",
	summary:  "Flushes a durable request that has blocks still to write",
	argument: "even: before any piece; odd: only before the last",
	applies:  durable,
	replan: func(s *scene, p *plan) {
		if s.argument%2 == 0 || p.blocks == s.left() {
			p.becomeFlush()
		}
	},
}, {
	name:     "flush-in-flight",
	summary:  "Flushes a durable request while its last piece is still in the device",
	applies:  durable,
	react:    probeInFlight(func(t *target, last plan) bool { return !last.isFlush() && t.done+last.blocks == t.Blocks }),
	followUp: flushIfInFlight,
}, {
	name:     "second-flush",
	summary:  "Flushes again while the request's flush is in the device",
	applies:  mayFlush,
	react:    probeInFlight(func(_ *target, last plan) bool { return last.isFlush() }),
	followUp: flushIfInFlight,
}, {
	name:    "flush-instead",
	summary: "Flushes in place of the command of a request that needs no flush",
	applies: not(mayFlush),
	replan:  func(_ *scene, p *plan) { p.becomeFlush() },
}, {
	name:    "never-flush",
	summary: "Stops when a durable request is owed only its flush",
	traits:  stalls,
	applies: durable,
	react:   stopBeforeFlush,
}, {
	name:    "needless-fua",
	summary: "Sets FUA on a request that is not durable",
	applies: both(hasCount, not(durable)),
	replan:  func(_ *scene, p *plan) { p.setFUA(true) },
}}

func (p *plan) becomeFlush() { *p = plan{opcode: nvme.OpFlush, slot: p.slot} }

func (p *plan) setFUA(on bool) { p.fua = on && p.hasCount() }

// flushIfInFlight sends nothing if the command has ended, since a flush could be correct then.
func flushIfInFlight(s *scene) {
	if s.observation().InFlight {
		s.proposeInAnySlot(plan{opcode: nvme.OpFlush})
	}
}

func stopBeforeFlush(s *scene) {
	if o := s.observation(); o != nil && s.subject == s.target && o.Done == s.target.Blocks {
		s.fire()
		s.seize()
	}
}
