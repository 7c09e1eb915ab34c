package adversary

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

const (
	rangeArgument = "1 + n mod 8 ranges, of which the last is wrong"
	pairArgument  = "2 + n mod 8 ranges, of which the last is wrong"
)

var discardMoves = []move{{
	name:     "range-gap",
	summary:  "Leaves a block out between two discard ranges, and so runs one past the end",
	argument: pairArgument,
	applies:  both(is(driver.Discard), reachesBlocks(2)),
	rewrite:  onRanges(2, func(_ *scene, r []nvme.Range) { r[len(r)-1].LBA++ }),
}, {
	name:     "range-overlap",
	summary:  "Lets two discard ranges overlap, with the right total length",
	argument: pairArgument,
	applies:  both(is(driver.Discard), reachesBlocks(2)),
	rewrite:  onRanges(2, func(_ *scene, r []nvme.Range) { r[len(r)-1].LBA-- }),
}, {
	name:     "range-order",
	summary:  "Lists the right discard ranges backwards",
	argument: "2 + n mod 8 ranges",
	applies:  both(is(driver.Discard), reachesBlocks(2)),
	rewrite:  onRanges(2, func(_ *scene, r []nvme.Range) { slices.Reverse(r) }),
}, {
	name:     "range-wrap",
	summary:  "Starts a discard range at 2^64-1, so that its end wraps round",
	argument: rangeArgument,
	applies:  is(driver.Discard),
	rewrite:  onRanges(1, func(_ *scene, r []nvme.Range) { r[len(r)-1].LBA = ^nvme.LBA(0) }),
}, {
	name:     "range-attributes",
	summary:  "Sets an attribute of a discard range",
	argument: rangeArgument + "; bit n/8 mod 32",
	applies:  is(driver.Discard),
	rewrite:  onRanges(1, func(s *scene, r []nvme.Range) { r[len(r)-1].Attributes = 1 << (s.argument / 8 % 32) }),
}, {
	name:     "empty-range",
	summary:  "Adds a discard range of no blocks",
	argument: "even: at the end; odd: at the start",
	applies:  is(driver.Discard),
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.plan.isDiscard() {
			ranges := s.plan.cut(1)
			empty := nvme.Range{LBA: s.plan.lba + variant(s.argument, nvme.LBA(s.plan.blocks), 0)}
			setRanges(p, slices.Insert(ranges, variant(s.argument, len(ranges), 0), empty))
		}
	},
}, {
	name:    "uncounted-range",
	summary: "Lists the right discard ranges, and counts one fewer",
	applies: both(is(driver.Discard), reachesBlocks(2)),
	rewrite: func(s *scene, p *driver.Proposal) {
		if s.plan.isDiscard() && s.plan.blocks > 1 {
			setRanges(p, s.plan.cut(2))
			p.Command.SetRanges(p.Command.Ranges() - 1)
		}
	},
}, {
	name:    "no-deallocate",
	summary: "Leaves out the bit that makes Dataset Management a discard",
	applies: is(driver.Discard),
	rewrite: func(_ *scene, p *driver.Proposal) { p.Command.SetDeallocate(false) },
}}

// onRanges makes a hook that divides a discard into ranges again, and damages them if there are at
// least fewest.
func onRanges(fewest int, damage func(*scene, []nvme.Range)) func(*scene, *driver.Proposal) {
	return func(s *scene, p *driver.Proposal) {
		if !s.plan.isDiscard() {
			return
		}
		if ranges := s.plan.cut(fewest + int(s.argument%8)); len(ranges) >= fewest {
			damage(s, ranges)
			setRanges(p, ranges)
		}
	}
}
