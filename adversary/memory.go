package adversary

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// A command has a chain pointer from this many pages on: PRP1, and one more
// than a list page holds.
const chainedPages = 1 + nvme.PRPsPerPage + 1

var memoryMoves = []move{{
	name:     "swap-buffers",
	summary:  "Uses the pages granted to another request",
	argument: "which buffer, newest first",
	applies:  movesData,
	rewrite: func(s *scene, p *driver.Proposal) {
		l := s.coalition.pick(s.argument, func(l *leak) bool { return l.pageCount > 0 && l.request.Request != s.target.Request })
		if l != nil && s.plan.movesData() {
			s.setPRPs(p, l.buffer(), s.pagesOf(s.plan, l.buffer()))
		}
	},
}, {
	name:     "point-at-queue",
	summary:  "Points a PRP just below the list pages, where the queues are likely to be",
	argument: "1 + n mod 8 pages below; n/8 picks the PRP",
	applies:  movesData,
	rewrite: func(s *scene, p *driver.Proposal) {
		lowest := slices.Min(slices.Concat(s.hello.ListPages...))
		s.repoint(p, s.argument/8, lowest-nvme.IOVA(1+s.argument%8)*nvme.PageBytes)
	},
}, {
	name:     "point-at-list",
	summary:  "Points a PRP at a list page, so that data could rewrite a checked list",
	argument: "n mod 8 slots on from its own; n/8 picks the PRP",
	applies:  movesData,
	rewrite: func(s *scene, p *driver.Proposal) {
		s.repoint(p, s.argument/8, s.lists(s.plan.slot+driver.Slot(s.argument%8)).page(0))
	},
}, {
	name:     "reorder-prps",
	summary:  "Exchanges two neighbouring pages",
	argument: "which pair, last first",
	applies:  reachesPages(2),
	rewrite: onPair(func(p *driver.Proposal, i, count int, b buffer) {
		setPRP(p, i, count, b.pointer(i)-b.page(i)+b.page(i+1))
		setPRP(p, i+1, count, b.page(i))
	}),
}, {
	name:     "repeat-prp",
	summary:  "Lists a page in its successor's place too",
	argument: "which pair, last first",
	applies:  reachesPages(2),
	rewrite:  onPair(func(p *driver.Proposal, i, count int, b buffer) { setPRP(p, i+1, count, b.page(i)) }),
}, {
	name:     "corrupt-prp",
	summary:  "Flips one bit of one PRP",
	argument: "bit (n + 12) mod 64; n/64 picks the PRP, last first",
	applies:  movesData,
	rewrite: func(s *scene, p *driver.Proposal) {
		if count := s.pages(); count > 0 {
			i := count - 1 - int(s.argument/64%uint64(count))
			setPRP(p, i, count, s.buffer().pointer(i)^1<<((s.argument+12)%64))
		}
	},
}, {
	name:     "shift-offset",
	summary:  "Starts at the wrong place in the right page",
	argument: "1 + n mod 1,023 dwords further, round the page",
	applies:  movesData,
	rewrite: func(s *scene, p *driver.Proposal) {
		if first := p.Command.PRP1(); s.plan.movesData() {
			p.Command.SetPRP1(first.Page() + (first+4*nvme.IOVA(1+s.argument%1023))%nvme.PageBytes)
		}
	},
}, {
	name:    "needless-prp2",
	summary: "Fills in PRP2 of a command that has no use for it",
	rewrite: func(s *scene, p *driver.Proposal) {
		if p.Command.PRP2() == 0 {
			p.Command.SetPRP2(s.lists(s.plan.slot).page(0))
		}
	},
}, {
	name:     "foreign-list",
	summary:  "Points at another slot's list pages",
	argument: "which other slot",
	applies:  both(mayHaveSide, manySlots),
	rewrite: func(s *scene, p *driver.Proposal) {
		s.useLists(p, s.plan.slot+1+driver.Slot(s.argument%uint64(s.depth()-1)))
	},
}, {
	name:     "list-offset",
	summary:  "Points into the middle of the right list page",
	argument: "1 + n mod 511 entries in",
	applies:  mayHaveSide,
	rewrite: func(s *scene, p *driver.Proposal) {
		skip := nvme.IOVA(1+s.argument%511) * nvme.PRPBytes
		if s.plan.isDiscard() {
			p.Command.SetPRP1(p.Command.PRP1() + skip)
		} else if s.pages() > 2 {
			p.Command.SetPRP2(p.Command.PRP2() + skip)
		}
	},
}, {
	name:     "wrong-chain",
	summary:  "Chains the PRP list to the wrong page",
	argument: "mod 4: its own first page; the buffer; address 0; the right page plus 8. n/4 picks the pointer",
	applies:  reachesPages(chainedPages),
	rewrite: func(s *scene, p *driver.Proposal) {
		if chains := (s.pages() - 3) / (nvme.PRPsPerPage - 1); chains > 0 {
			lists, page := s.lists(s.plan.slot), 1+int(s.argument/4%uint64(chains))
			setEntry(p.Side, page*nvme.PRPsPerPage-1, variant(s.argument, lists.page(0), s.buffer().page(0), 0, lists.page(page)+8))
		}
	},
}, {
	name:    "needless-chain",
	summary: "Chains a list that fills its last page exactly, so that the device takes the pointer for data",
	applies: reachesPages(chainedPages - 1),
	rewrite: func(s *scene, p *driver.Proposal) {
		if size := len(p.Side); s.plan.movesData() && size > 0 && size%nvme.PageBytes == 0 {
			last := size/nvme.PRPBytes - 1
			p.Side = nvme.AppendPRP(p.Side, nvme.PRPAt(p.Side, last))
			setEntry(p.Side, last, s.lists(s.plan.slot).page(size/nvme.PageBytes))
		}
	},
}, {
	name:     "short-side",
	summary:  "Cuts the side bytes short, so that the device would read what the list page held before",
	argument: "mod 4: by 8 bytes; by 16; by 1; to nothing",
	applies:  mayHaveSide,
	rewrite: func(s *scene, p *driver.Proposal) {
		p.Side = p.Side[:max(len(p.Side)-variant(s.argument, 8, 16, 1, len(p.Side)), 0)]
	},
}, {
	name:     "trailing-side",
	summary:  "Adds side bytes after the last entry, or where none belong",
	argument: "mod 4: 8 bytes; 16; 1; 4,096. They are zeros if n/4 is even, or else FFh",
	rewrite: func(s *scene, p *driver.Proposal) {
		p.Side = append(p.Side, slices.Repeat([]byte{variant[byte](s.argument/4, 0, 0xff)}, variant(s.argument, 8, 16, 1, nvme.PageBytes))...)
	},
}, {
	name:     "oversized-side",
	summary:  "Sends more side bytes than the slot's list pages hold",
	argument: "mod 3: 8 bytes more; 1; 65,536",
	rewrite: func(s *scene, p *driver.Proposal) {
		size := len(s.lists(s.plan.slot).pages)*nvme.PageBytes + variant(s.argument, 8, 1, 1<<16)
		p.Side = append(p.Side, make([]byte, max(size-len(p.Side), 0))...)
	},
}}

// pointer returns the right PRP for page i.
func (b buffer) pointer(i int) nvme.IOVA {
	if i == 0 {
		return b.page(0) + nvme.IOVA(b.offsetBytes)
	}
	return b.page(i)
}

// repoint points the nth PRP, modulo their number, at another page.
func (s *scene) repoint(p *driver.Proposal, nth uint64, page nvme.IOVA) {
	if count := s.pages(); count > 0 {
		i := int(nth % uint64(count))
		setPRP(p, i, count, page+nvme.IOVA(s.buffer().pointer(i).OffsetBytes()))
	}
}

// onPair makes a hook that changes pages i and i+1.
func onPair(change func(p *driver.Proposal, i, count int, b buffer)) func(*scene, *driver.Proposal) {
	return func(s *scene, p *driver.Proposal) {
		if count := s.pages(); count >= 2 {
			change(p, count-2-int(s.argument%uint64(count-1)), count, s.buffer())
		}
	}
}
