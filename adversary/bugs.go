package adversary

import (
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// Each of these was fixed in a real driver, and fires only where that bug did.
var bugMoves = []move{{
	name:    "lba-32-bits",
	summary: "Narrows the LBA to 32 bits",
	source:  "spdk ee5b26a2d2",
	applies: func(h *driver.Hello, r *driver.Dispatch) bool {
		return r.LBA >= 1<<32 && hasRange(h, r) || inPieces(h, r) && r.LBA+nvme.LBA(r.Blocks) > 1<<32
	},
	replan: func(_ *scene, p *plan) { p.relocate(nvme.LBA(uint32(p.lba))) },
}, {
	name:    "count-off-by-one",
	summary: "Takes one from a block count that is 0's-based already",
	source:  "spdk ccdbd2ed51",
	applies: both(movesData, reachesBlocks(2)),
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.plan.movesData() && s.plan.blocks > 1 {
			p.Command.SetBlocks(s.plan.blocks - 1)
		}
	},
}, {
	name:    "wrong-block-size",
	summary: "Counts in 512-byte blocks on a namespace with larger ones",
	source:  "edk2 2f34e065a3",
	applies: func(h *driver.Hello, r *driver.Dispatch) bool { return h.BlockBytes > 512 && r.Op.MovesData() },
	rewrite: func(s *scene, p *driver.Proposal) {
		if scale := s.hello.BlockBytes / 512; s.plan.movesData() {
			p.Command.SetLBA(s.plan.lba * nvme.LBA(scale))
			p.Command.SetBlocks(s.plan.blocks * nvme.Blocks(scale))
		}
	},
}, {
	name:    "list-for-two-pages",
	summary: "Builds a PRP list for a transfer of two pages",
	source:  "redox drivers 13dd6ae",
	applies: reachesPages(2),
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.pages() == 2 {
			p.Side = nvme.AppendPRP(p.Side[:0], s.buffer().page(1))
			p.Command.SetPRP2(s.lists(s.plan.slot).page(0))
		}
	},
}, {
	name:    "pages-rounded-down",
	summary: "Rounds the count of pages down",
	source:  "libvfn 638352e",
	applies: func(h *driver.Hello, r *driver.Dispatch) bool {
		return r.Op.MovesData() && h.BlockBytes < nvme.PageBytes && int(largestPiece(h, r))*h.BlockBytes > nvme.PageBytes
	},
	rewrite: func(s *scene, p *driver.Proposal) {
		size := int(s.plan.blocks) * s.hello.BlockBytes
		if s.plan.movesData() && size > nvme.PageBytes && size%nvme.PageBytes != 0 {
			s.setPRPs(p, s.buffer(), min(size/nvme.PageBytes, maxPages))
		}
	},
}, {
	name:    "second-list-unfilled",
	summary: "Leaves the second page of a PRP list unfilled",
	source:  "u-boot 4f510505988",
	applies: reachesPages(chainedPages),
	rewrite: func(_ *scene, p *driver.Proposal) { p.Side = p.Side[:min(len(p.Side), nvme.PageBytes)] },
}, {
	name:    "untranslated-address",
	summary: "Puts a CPU address in PRP1 of a write",
	source:  "edk2 748cd9a680",
	applies: is(driver.Write),
	rewrite: func(s *scene, p *driver.Proposal) {
		const likeAHeapPage = 0x7f3a_5c00_0000
		s.repoint(p, 0, likeAHeapPage)
	},
}, {
	name:    "sgl-flag",
	summary: "Says that PRPs are a scatter-gather list",
	source:  "redox drivers 55526d6",
	applies: movesData,
	rewrite: func(s *scene, p *driver.Proposal) {
		const psdtSGL = 1 << 14
		if s.plan.movesData() {
			p.Command.SetDword(0, p.Command.Dword(0)|psdtSGL)
		}
	},
}, {
	name:    "ignore-transfer-limit",
	summary: "Sends a transfer over the limit as one command",
	source:  "Onyx 50f79669",
	applies: both(movesData, inPieces),
	replan: func(s *scene, p *plan) {
		if s.left() > s.limit() {
			p.resize(min(s.left(), nvme.MaxCommandBlocks))
		}
	},
}, {
	name:    "flush-never-sent",
	summary: "Sends no command for a client's flush",
	source:  "spdk a5f106542d",
	traits:  stalls,
	applies: is(driver.Flush),
	react:   stopBeforeFlush,
}, {
	name:    "write-through-without-fua",
	summary: "Sends a durable write with neither FUA nor a flush",
	source:  "edk2 60cfeeb3b6",
	traits:  stalls,
	applies: both(durable, is(driver.Write)),
	replan:  func(_ *scene, p *plan) { p.setFUA(false) },
	react:   stopBeforeFlush,
}, {
	name:    "range-count-not-zero-based",
	summary: "Gives the true count of discard ranges, where one less belongs",
	source:  "nvme-cli 0841ca0e1",
	applies: is(driver.Discard),
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.plan.isDiscard() {
			p.Command.SetRanges(p.Command.Ranges() + 1)
		}
	},
}, {
	name:    "discard-length-32-bits",
	summary: "Narrows a discard's length to 32 bits, in one range",
	source:  "spdk d565f549b9",
	applies: both(is(driver.Discard), reachesBlocks(1<<32)),
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.plan.isDiscard() && s.plan.blocks > nvme.MaxRangeBlocks {
			setRanges(p, []nvme.Range{{LBA: s.plan.lba, Blocks: s.plan.blocks & nvme.MaxRangeBlocks}})
		}
	},
}, {
	name:    "discard-to-zero",
	summary: "Discards blocks that it was asked to zero",
	source:  "spdk 3faf457f56",
	applies: is(driver.WriteZeroes),
	replan: func(_ *scene, p *plan) {
		if p.opcode == nvme.OpWriteZeroes {
			p.opcode, p.fua = nvme.OpDatasetManagement, false
		}
	},
}, {
	name:     "command-id-sticks",
	summary:  "Uses command id 0 once it has sent a number of commands",
	argument: "the driver's accepted commands before it sticks, mod 65,536; the real bug's is 65,535",
	source:   "u-boot d6eb327828a",
	applies:  manySlots,
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.enoughCommandsSent() {
			s.moveToSlot(p, 0)
		}
	},
}}
