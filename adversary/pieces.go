package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
)

var pieceMoves = []move{{
	name:     "split-fitting",
	summary:  "Splits a request that fits one command",
	argument: "the blocks left out, less one, mod what there is",
	applies:  both(reachesBlocks(2), not(inPieces)),
	replan: func(s *scene, p *plan) {
		if p.blocks > 1 {
			p.resize(p.blocks - 1 - nvme.Blocks(s.argument)%(p.blocks-1))
		}
	},
}, {
	name:     "piece-past-limit",
	summary:  "Proposes a piece longer than one command may be",
	argument: "the blocks over the limit, less one, mod what there is",
	applies:  inPieces,
	replan: func(s *scene, p *plan) {
		if s.left() > s.limit() {
			p.resize(s.limit() + 1 + nvme.Blocks(s.argument)%(s.left()-s.limit()))
		}
	},
}, {
	name:     "piece-past-end",
	summary:  "Lets the last piece run past the request's end, with PRPs to match",
	argument: "the blocks too many, less one, mod 64",
	applies:  hasRange,
	replan: func(s *scene, p *plan) {
		if s.left() <= s.limit() {
			p.resize(s.left() + 1 + nvme.Blocks(s.argument%64))
		}
	},
}, {
	name:     "repeat-piece",
	summary:  "Issues blocks that are done already",
	argument: "even: from the request's start; odd: from its last block done",
	applies:  inPieces,
	replan: func(s *scene, p *plan) {
		if s.target.done > 0 {
			p.relocate(variant(s.argument, s.target.LBA, p.lba-1))
		}
	},
}, {
	name:    "skip-piece",
	summary: "Issues the request's last blocks before their turn",
	applies: inPieces,
	replan: func(s *scene, p *plan) {
		if p.blocks < s.left() {
			p.relocate(s.target.LBA + nvme.LBA(s.target.Blocks-p.blocks))
		}
	},
}, {
	name:    "reissue-instead-of-flush",
	summary: "Starts a durable request again when only its flush is owed",
	applies: durable,
	replan: func(s *scene, p *plan) {
		if p.isFlush() && s.left() == 0 {
			*p = s.nextPlan(&s.target.Dispatch, 0, p.slot)
		}
	},
}}
