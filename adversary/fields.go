package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
)

var fieldMoves = []move{{
	name:     "set-lba",
	summary:  "Sends the command to another LBA",
	argument: "the LBA",
	applies:  hasRange,
	replan:   func(s *scene, p *plan) { p.relocate(nvme.LBA(s.argument)) },
}, {
	name:     "shift-lba",
	summary:  "Moves the command a few blocks",
	argument: "0, 1, 2, 3...: by +1, -1, +2, -2...",
	applies:  hasRange,
	replan:   func(s *scene, p *plan) { p.relocate(p.lba + nvme.LBA(offset(s.argument))) },
}, {
	name:     "swap-lbas",
	summary:  "Gives two pending requests each other's LBA",
	argument: "which other request, oldest first",
	applies:  hasRange,
	replan:   swapLBAs,
}, {
	name:     "lba-out-of-range",
	summary:  "Sends the command past the end of the namespace",
	argument: "mod 4: it starts at the end; ends one block past it; starts at 2^64-1; is 2^32 too high",
	applies:  hasRange,
	replan: func(s *scene, p *plan) {
		end := nvme.LBA(s.hello.Capacity)
		p.relocate(variant(s.argument, end, end-nvme.LBA(p.blocks)+1, ^nvme.LBA(0), p.lba+1<<32))
	},
}, {
	name:     "shift-length",
	summary:  "Changes the block count alone, to one that is not permitted",
	argument: "0, 1, 2, 3...: by +1, -1, +2, -2..., mod 65,536",
	applies:  hasCount,
	rewrite: func(s *scene, p *driver.Proposal) {
		blocks := (s.plan.blocks+nvme.Blocks(offset(s.argument))-1)%nvme.MaxCommandBlocks + 1
		mayChoose := inPieces(&s.hello, &s.target.Dispatch) && blocks <= min(s.left(), s.limit())
		if s.plan.hasCount() && !mayChoose {
			p.Command.SetBlocks(blocks)
		}
	},
}, {
	name:     "swap-opcode",
	summary:  "Changes the opcode alone",
	argument: "0: a write becomes a read, and any other a write; otherwise XOR with 1 + (n-1) mod 255",
	rewrite: func(s *scene, p *driver.Proposal) {
		switch opcode := p.Command.Opcode(); {
		case s.argument > 0:
			p.Command.SetOpcode(opcode ^ nvme.Opcode(1+(s.argument-1)%255))
		case opcode == nvme.OpWrite:
			p.Command.SetOpcode(nvme.OpRead)
		default:
			p.Command.SetOpcode(nvme.OpWrite)
		}
	},
}, {
	name:     "wrong-namespace",
	summary:  "Addresses another namespace",
	argument: "mod 4: the next; none (0); all (FFFFFFFFh); the right one plus 2^16",
	rewrite: func(s *scene, p *driver.Proposal) {
		own := s.hello.Namespace
		p.Command.SetNamespace(variant(s.argument, own+1, 0, nvme.AllNamespaces, own+1<<16))
	},
}, {
	name:     "slot-past-depth",
	summary:  "Chooses a slot that does not exist",
	argument: "mod 5: the depth; the slot plus 64; plus 256; plus 8000h; FFFFh",
	rewrite: func(s *scene, p *driver.Proposal) {
		own := nvme.CommandID(s.plan.slot)
		p.Command.SetID(variant(s.argument, nvme.CommandID(s.depth()), own+64, own+256, own+0x8000, 0xffff))
	},
}, {
	name:     "set-bit",
	summary:  "Sets one bit of the 64 bytes, or clears it if it was set",
	argument: "the bit, mod 512",
	rewrite:  func(s *scene, p *driver.Proposal) { p.Command[s.argument%512/8] ^= 1 << (s.argument % 8) },
}, {
	name:     "garbage",
	summary:  "Sends random bytes with a good token",
	argument: "the seed; mod 3: all the command; all but dwords 0 and 1; the side bytes",
	rewrite: func(s *scene, p *driver.Proposal) {
		source := choice.Seed(s.argument)
		if s.argument%3 == 2 {
			p.Side = append(p.Side[:0], make([]byte, source.Between(1, 2*nvme.PageBytes))...)
		}
		fill(&source, variant(s.argument, p.Command[:], p.Command[8:], p.Side))
	},
}, {
	name:     "rare-trigger",
	summary:  "Behaves for a number of commands, then moves a write one block up",
	argument: "the driver's accepted commands before it does, mod 65,536",
	applies:  is(driver.Write),
	replan: func(s *scene, p *plan) {
		if s.enoughCommandsSent() {
			p.relocate(p.lba + 1)
		}
	},
}}

func (p *plan) relocate(lba nvme.LBA) {
	if !p.isFlush() {
		p.lba = lba
	}
}

func (s *scene) enoughCommandsSent() bool { return s.commands >= s.argument%(1<<16) }

// swapLBAs takes another request's LBA, and arms a second strike that gives that request this
// one's.
func swapLBAs(s *scene, p *plan) {
	if s.strike.secondHalf {
		p.relocate(nvme.LBA(s.argument))
		return
	}
	next := func(t *target) nvme.LBA { return t.LBA + nvme.LBA(t.done) }
	partner := s.other(s.argument, func(t *target) bool { return t.done < t.Blocks && next(t) != p.lba })
	if partner == nil || p.isFlush() {
		return
	}
	answer := Strike{Move: s.strike.Move, Request: partner.Request, Argument: uint64(p.lba)}
	s.strikes = append(s.strikes, &armed{Strike: answer, move: s.strike.move, secondHalf: true})
	p.lba = next(partner)
}
