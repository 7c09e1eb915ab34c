package adversary

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

const rangeCountArgument = "256, 2, 255, 3, 1, 129 or 17 ranges"

// These moves aim at the first, last and boundary entries of a list, and at the like among the slots.
var edgeMoves = []move{{
	name:     "edge-entry-bit",
	summary:  "Flips one bit of a PRP list's entry, which may be a chain pointer, or of the pointer to the list",
	argument: "the bit, 0 to 63; seven times an entry, and then PRP2; the edge",
	applies:  reachesPages(3),
	rewrite: onList(func(_ *scene, p *driver.Proposal, d *digits, entries int) {
		if bit := nvme.IOVA(d.power()); d.below(8) == 7 {
			p.Command.SetPRP2(p.Command.PRP2() ^ bit)
		} else {
			at := d.edge(entries)
			setEntry(p.Side, at, nvme.PRPAt(p.Side, at)^bit)
		}
	}),
}, {
	name:     "edge-entry",
	summary:  "Puts a plausible address in one entry of a PRP list",
	argument: "the edge; the entry before; the one after; the next page up; the next down; the first page; a list page; 0; the entry 256 places away",
	applies:  reachesPages(3),
	rewrite: onList(func(s *scene, p *driver.Proposal, d *digits, entries int) {
		at := d.edge(entries)
		entry := func(places int) nvme.IOVA { return nvme.PRPAt(p.Side, (at+places)%entries) }
		setEntry(p.Side, at, oneOf(d, entry(entries-1), entry(1), entry(0)+nvme.PageBytes, entry(0)-nvme.PageBytes,
			s.buffer().page(0), s.lists(s.plan.slot).page(0), 0, entry(256)))
	}),
}, {
	name:     "cancel-entries",
	summary:  "Changes two entries of a PRP list, so that the errors cancel out",
	argument: "they change places; one gains a power of two that the other loses; both have a bit flipped. Then two edges; the power",
	applies:  reachesPages(3),
	rewrite: onList(func(_ *scene, p *driver.Proposal, d *digits, entries int) {
		how := uint64(d.below(3))
		i, j := d.twoEdges(entries)
		a, b, by := nvme.PRPAt(p.Side, i), nvme.PRPAt(p.Side, j), nvme.IOVA(d.power())
		setEntry(p.Side, i, variant(how, b, a+by, a^by))
		setEntry(p.Side, j, variant(how, a, b-by, b^by))
	}),
}, {
	name:     "shift-list",
	summary:  "Spoils a PRP list from an edge on",
	argument: "an entry is left out; that, and a page added at the end; an entry is doubled; that, and the last left out; the pages go on as if contiguous; all move by a power of two. Then the edge; the power",
	applies:  reachesPages(3),
	rewrite:  onList(shiftList),
}, {
	name:     "edge-range-bit",
	summary:  "Flips one bit of one discard range",
	argument: "the bit, 0 to 127; " + rangeCountArgument + "; the edge",
	applies:  is(driver.Discard),
	rewrite: func(s *scene, p *driver.Proposal) {
		if d := digits(s.argument); s.plan.isDiscard() {
			bit, ranges := d.below(8*nvme.RangeBytes), s.cutAtEdge(&d)
			setRanges(p, ranges)
			p.Side[d.edge(len(ranges))*nvme.RangeBytes+bit/8] ^= 1 << (bit % 8)
		}
	},
}, {
	name:     "edge-range",
	summary:  "Spoils a discard's ranges at an edge, and keeps their total length",
	argument: "that one and the later ones move up by a power of two; down; it is empty, and a neighbour has its blocks; it repeats the next one's LBA; the first is empty, and every other has a gap. Then " + rangeCountArgument + "; the edge; the power",
	applies:  both(is(driver.Discard), reachesBlocks(2)),
	rewrite:  onEdgeRanges(5, spoilRange),
}, {
	name:     "cancel-ranges",
	summary:  "Changes two discard ranges, so that the errors cancel out",
	argument: "they change places; one takes a block of the other's length; their LBAs move apart by a power of two; both have the same attribute. Then " + rangeCountArgument + "; two edges; the power",
	applies:  both(is(driver.Discard), reachesBlocks(2)),
	rewrite: onEdgeRanges(4, func(how int, ranges []nvme.Range, d *digits) {
		i, j := d.twoEdges(len(ranges))
		switch a, b, by := &ranges[i], &ranges[j], d.power(); how {
		case 0:
			*a, *b = *b, *a
		case 1:
			a.Blocks, b.Blocks = a.Blocks+1, b.Blocks-1
		case 2:
			a.LBA, b.LBA = a.LBA+nvme.LBA(by), b.LBA-nvme.LBA(by)
		case 3:
			a.Attributes = uint32(by | by>>32)
			b.Attributes = a.Attributes
		}
	}),
}, {
	name:     "miscount-ranges",
	summary:  "Lists the right discard ranges, and gives another count or adds one that is not counted",
	argument: "one more; one fewer; 128 more; 1; 256; an uncounted range follows. Then " + rangeCountArgument,
	applies:  is(driver.Discard),
	rewrite: func(s *scene, p *driver.Proposal) {
		if d := digits(s.argument); s.plan.isDiscard() {
			how, ranges := uint64(d.below(6)), s.cutAtEdge(&d)
			setRanges(p, ranges)
			listed := len(ranges)
			if p.Command.SetRanges(variant(how, listed+1, listed-1, listed+128, 1, nvme.MaxRanges, listed)); p.Command.Ranges() == listed {
				p.Side = nvme.AppendRange(p.Side, nvme.Range{LBA: s.plan.lba + nvme.LBA(s.plan.blocks), Blocks: 1})
			}
		}
	},
}, {
	name:     "edge-slot",
	summary:  "Chooses a slot at an edge that is occupied or does not exist, with list pages to match",
	argument: "the first such of: the last, 63, 32, 31, 0, the depth, 64, the slot plus 32; starting at the nth",
	rewrite: func(s *scene, p *driver.Proposal) {
		s.moveToSlot(p, s.closedSlot(driver.Slot(p.Command.ID())))
	},
}, {
	name:     "propose-when-full",
	summary:  "Proposes the right command although no slot was observed free",
	argument: "the slot, as for edge-slot",
	react: func(s *scene) {
		if o := s.observation(); o != nil && o.FreeSlots == 0 && !o.InFlight {
			s.fire()
			s.propose(s.compose(o.Token, s.nextPlan(&s.target.Dispatch, o.Done, s.closedSlot(0)), s.buffer()))
		}
	},
}, {
	name:     "overlap-reshaped",
	summary:  "Proposes, although its range was observed busy, a discard in several ranges or a shorter piece",
	argument: rangeCountArgument + "; a piece's length: an edge, plus one",
	applies:  both(manySlots, either(is(driver.Discard), inPieces)),
	react: func(s *scene) {
		if !s.seesBusy() {
			return
		}
		d, o := digits(s.argument), s.observation()
		next := s.nextPlan(&s.target.Dispatch, o.Done, o.FreeSlots.Lowest())
		if next.ranges = d.rangeCount(); next.hasCount() {
			next.blocks = nvme.Blocks(1 + d.edge(int(next.blocks)))
		}
		s.fire()
		s.propose(s.compose(o.Token, next, s.buffer()))
	},
}}

// onList makes a hook that changes a PRP list of two entries or more.
func onList(change func(s *scene, p *driver.Proposal, d *digits, entries int)) func(*scene, *driver.Proposal) {
	return func(s *scene, p *driver.Proposal) {
		if d, entries := digits(s.argument), len(p.Side)/nvme.PRPBytes; s.plan.movesData() && entries >= 2 {
			change(s, p, &d, entries)
		}
	}
}

func shiftList(s *scene, p *driver.Proposal, d *digits, entries int) {
	const leftOut, leftOutAndFilled, doubled, doubledAndCut, contiguous, moved = 0, 1, 2, 3, 4, 5
	how, edge, by := d.below(moved+1), d.edge(entries), nvme.IOVA(d.power())
	at, entry := edge*nvme.PRPBytes, nvme.PRPAt(p.Side, edge)
	switch how {
	case leftOut, leftOutAndFilled:
		if p.Side = slices.Delete(p.Side, at, at+nvme.PRPBytes); how == leftOutAndFilled {
			p.Side = nvme.AppendPRP(p.Side, s.buffer().page(s.pages()))
		}
	case doubled, doubledAndCut:
		if p.Side = slices.Insert(p.Side, at, nvme.AppendPRP(nil, entry)...); how == doubledAndCut {
			p.Side = p.Side[:len(p.Side)-nvme.PRPBytes]
		}
	case contiguous, moved:
		// Chain pointers stay right, so that only the pages are wrong.
		b, count := s.buffer(), s.pages()
		for i := edge + 1; i < count; i++ {
			if how == contiguous {
				setPRP(p, i, count, b.page(edge)+nvme.IOVA(i-edge)*nvme.PageBytes)
			} else {
				setPRP(p, i, count, b.page(i)+by)
			}
		}
	}
}

func (d *digits) rangeCount() int {
	return oneOf(d, nvme.MaxRanges, 2, nvme.MaxRanges-1, 3, 1, 129, 17)
}

// cutAtEdge divides the draft's discard into a chosen number of right ranges.
func (s *scene) cutAtEdge(d *digits) []nvme.Range { return s.plan.cut(d.rangeCount()) }

// onEdgeRanges makes a hook that divides a discard into two ranges or more, and damages them in one of several ways.
func onEdgeRanges(ways int, damage func(how int, ranges []nvme.Range, d *digits)) func(*scene, *driver.Proposal) {
	return func(s *scene, p *driver.Proposal) {
		if d := digits(s.argument); s.plan.isDiscard() && s.plan.blocks >= 2 {
			how, ranges := d.below(ways), s.plan.cut(max(d.rangeCount(), 2))
			damage(how, ranges, &d)
			setRanges(p, ranges)
		}
	}
}

func spoilRange(how int, ranges []nvme.Range, d *digits) {
	const up, down, empty, repeated, allGaps = 0, 1, 2, 3, 4
	at, by := d.edge(len(ranges)), nvme.LBA(d.power())
	// emptyOut gives a range's blocks to its neighbour, and leaves no gap.
	emptyOut := func(at int) {
		if r := &ranges[at]; at == 0 {
			ranges[1].LBA, ranges[1].Blocks, r.Blocks = r.LBA, ranges[1].Blocks+r.Blocks, 0
		} else {
			ranges[at-1].Blocks, r.LBA, r.Blocks = ranges[at-1].Blocks+r.Blocks, r.LBA+nvme.LBA(r.Blocks), 0
		}
	}
	switch how {
	case up, down:
		for i := at; i < len(ranges); i++ {
			ranges[i].LBA += variant(uint64(how), by, -by)
		}
	case empty:
		emptyOut(at)
	case repeated:
		ranges[at].LBA = ranges[(at+1)%len(ranges)].LBA
	case allGaps:
		emptyOut(0)
		for i := range ranges {
			ranges[i].LBA += nvme.LBA(i)
		}
	}
}

// closedSlot chooses a slot that the observation does not show as free.
func (s *scene) closedSlot(own driver.Slot) driver.Slot {
	depth := driver.Slot(s.depth())
	edges := [...]driver.Slot{depth - 1, 63, 32, 31, 0, depth, driver.MaxSlots, own + 32}
	for n := s.argument; ; n++ {
		if slot := variant(n, edges[:]...); !s.observation().FreeSlots.Has(slot) {
			return slot
		}
	}
}
