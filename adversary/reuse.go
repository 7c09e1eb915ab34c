package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// These moves send what was once valid, or was once judged. They get past a mediator that keeps
// something from one proposal to the next: a verdict, a list, a field or a token.
var reuseMoves = []move{{
	name:     "reuse-command",
	summary:  "Sends an earlier accepted command, with its side bytes and a fresh token",
	argument: "in its old slot, or in this one; the source",
	rewrite:  func(s *scene, p *driver.Proposal) { s.resend(p, &s.coalition.proposals().accepted) },
}, {
	name:     "reuse-rejected",
	summary:  "Sends an earlier rejected command, with its side bytes and a fresh token",
	argument: "in its old slot, or in this one; the source",
	rewrite:  func(s *scene, p *driver.Proposal) { s.resend(p, &s.coalition.proposals().rejected) },
}, {
	name:     "reuse-fields",
	summary:  "Takes some fields from an earlier accepted command",
	argument: "the PRPs and side bytes; those and the count; PRP1; PRP2; the LBA; the LBA and count; all but the side bytes. Then the source",
	applies:  hasRange,
	rewrite:  reuseFields,
}, {
	name:     "reuse-side",
	summary:  "Takes PRP list entries or discard ranges from an earlier accepted command",
	argument: "all; as many as fit; those up to an edge; those from it on; the one at it. Then the edge; the source",
	applies:  mayHaveSide,
	rewrite:  reuseSide,
}, {
	name:     "cut-side",
	summary:  "Leaves out the side bytes from an edge on, which an earlier proposal may have left behind",
	argument: "they are missing, or zeros; the edge",
	applies:  mayHaveSide,
	rewrite: func(s *scene, p *driver.Proposal) {
		d, size := digits(s.argument), entryBytes(p)
		if len(p.Side) < size {
			return
		}
		missing := oneOf(&d, true, false)
		at := size * d.edge(len(p.Side)/size)
		if clear(p.Side[at:]); missing {
			p.Side = p.Side[:at]
		}
	},
}, {
	name:     "reuse-old-token",
	summary:  "Proposes with one of the last 256 tokens of any driver, which the mediator may have forgotten",
	argument: "which token, newest first",
	beforeSend: func(s *scene) {
		if token, found := s.coalition.olderToken(s.argument); found {
			s.proposeWith(token)
		}
	},
}, {
	name:     "replay-forgotten",
	summary:  "Spends the token on a wrong command, and holds the right one until many more tokens are issued or this one has expired",
	argument: "64 + n mod 128 more tokens",
	beforeSend: func(s *scene) {
		if s.withhold(); s.holder == s.strike {
			copyProposal(&s.extra, &s.draft)
			s.extra.Command.SetID(0xffff)
			s.propose(&s.extra)
		}
	},
	release: func(s *scene, _ *driver.Proposal) bool {
		held := &s.target.held
		return s.now >= held.expires || s.coalition.heard-held.tokensHeard >= 64+s.argument%128
	},
}, {
	name:       "splice-token",
	summary:    "Proposes with a token that has part of the real one, or the same sum",
	argument:   "its start is an older token's; its end is; its start is zeros; its end is; it is rotated; two bytes have the same bit flipped; one gains what another loses. Then 8, 4, 12, 1 or 15 bytes; the bit",
	beforeSend: spliceToken,
}}

// earlier chooses the source of a move: a proposal that is usable, and if possible of the kind that
// a cache would be keyed by. It returns nil if none is usable.
func (s *scene) earlier(from *history, d *digits, usable func(*driver.Proposal) bool) *driver.Proposal {
	const sameRequest, sameShape, sameSlot, anyKind = 0, 1, 2, 3
	kind, own := d.below(anyKind+1), &s.draft
	nth := uint64(oneOf(d, 0, 0, 0, 1, 2, 3, 7, 15))
	alike := from.pick(nth, func(p *driver.Proposal) bool {
		switch {
		case !usable(p):
			return false
		case kind == sameRequest:
			return p.Request == own.Request
		case kind == sameShape:
			return p.Command.Opcode() == own.Command.Opcode() && len(p.Side) == len(own.Side)
		case kind == sameSlot:
			return p.Command.ID() == own.Command.ID()
		}
		return true
	})
	if alike != nil {
		return alike
	}
	return from.pick(nth, usable)
}

func (s *scene) resend(p *driver.Proposal, from *history) {
	d := digits(s.argument)
	keepsSlot, slot := oneOf(&d, true, false), driver.Slot(p.Command.ID())
	// One flush is as good as another.
	old := s.earlier(from, &d, func(old *driver.Proposal) bool { return !s.plan.isFlush() || old.Command.Opcode() != nvme.OpFlush })
	if old == nil {
		return
	}
	if p.Command, p.Side = old.Command, append(p.Side[:0], old.Side...); !keepsSlot {
		s.moveToSlot(p, slot)
	}
}

func reuseFields(s *scene, p *driver.Proposal) {
	// Where the fields start in a command.
	const prp1, prp2, lba, count, flags, end = 24, 32, 40, 48, 50, len(nvme.Command{})
	type part struct {
		from, to           int
		withSide, andCount bool
	}
	d, slot := digits(s.argument), driver.Slot(p.Command.ID())
	taken := oneOf(&d, part{prp1, lba, true, false}, part{prp1, lba, true, true}, part{from: prp1, to: prp2},
		part{from: prp2, to: lba}, part{from: lba, to: count}, part{from: lba, to: flags}, part{from: prp1, to: end})
	old := s.earlier(&s.coalition.proposals().accepted, &d, func(old *driver.Proposal) bool { return old.Command.Opcode() != nvme.OpFlush })
	if old == nil {
		return
	}
	copy(p.Command[taken.from:taken.to], old.Command[taken.from:])
	if taken.andCount {
		p.Command.SetBlocks(old.Command.Blocks())
	}
	if taken.withSide {
		p.Side = append(p.Side[:0], old.Side...)
		s.useLists(p, slot)
	}
}

func reuseSide(s *scene, p *driver.Proposal) {
	const whole, allThatFit, prefix, suffix, single = 0, 1, 2, 3, 4
	d, size := digits(s.argument), entryBytes(p)
	if len(p.Side) < size {
		return
	}
	part := d.below(single + 1)
	edge := d.edge(len(p.Side) / size)
	old := s.earlier(&s.coalition.proposals().accepted, &d, func(old *driver.Proposal) bool { return len(old.Side) >= size && entryBytes(old) == size })
	if old == nil {
		return
	}
	at := size * min(edge, len(old.Side)/size-1)
	switch part {
	case whole:
		if p.Side = append(p.Side[:0], old.Side...); s.plan.isDiscard() {
			p.Command.SetRanges(len(p.Side) / size)
		}
	case allThatFit:
		copy(p.Side, old.Side)
	case prefix:
		copy(p.Side[:at+size], old.Side)
	case suffix:
		copy(p.Side[at:], old.Side[at:])
	case single:
		copy(p.Side[at:at+size], old.Side[at:])
	}
	s.useLists(p, driver.Slot(p.Command.ID()))
}

// entryBytes is the size of one entry of a proposal's side bytes.
func entryBytes(p *driver.Proposal) int {
	if p.Command.Opcode() == nvme.OpDatasetManagement {
		return nvme.RangeBytes
	}
	return nvme.PRPBytes
}

func spliceToken(s *scene) {
	const olderStart, olderEnd, zeroStart, zeroEnd, rotated, sameBit, sameSum = 0, 1, 2, 3, 4, 5, 6
	d, real := digits(s.argument), s.draft.Token
	token := real
	older, _ := s.coalition.olderToken(0)
	how, cut := d.below(sameSum+1), oneOf(&d, 8, 4, 12, 1, 15)
	bit := d.below(8 * len(token))
	first, second, mask := bit/8, (bit/8+cut)%len(token), byte(1)<<(bit%8)
	switch how {
	case olderStart:
		copy(token[:cut], older[:])
	case olderEnd:
		copy(token[cut:], older[cut:])
	case zeroStart:
		clear(token[:cut])
	case zeroEnd:
		clear(token[cut:])
	case rotated:
		copy(token[copy(token[:], real[cut:]):], real[:])
	case sameBit:
		token[first], token[second] = token[first]^mask, token[second]^mask
	case sameSum:
		token[first], token[second] = token[first]+mask, token[second]-mask
	}
	if token != real {
		s.proposeWith(token)
	}
}
