package adversary_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// fakeMediator plays the mediator for one request at a time, without allocating.
type fakeMediator struct {
	driver.Driver
	hostile *adversary.Driver
	request driver.Dispatch
	seen    driver.Observation
	verdict driver.Verdict
	ended   driver.Progress

	sent  driver.Proposal
	blame adversary.Move
	fired int
}

const listPage, firstPage = 0x10000, 0x100000

func newFakeMediator(inner driver.Driver, blockBytes int, strikes ...adversary.Strike) *fakeMediator {
	d := &fakeMediator{seen: driver.Observation{Token: driver.Token{1}, FreeSlots: 0b10, AllFUA: true}}
	for i := range nvme.IOVA(1025) {
		d.seen.Pages = append(d.seen.Pages, firstPage+2*i*nvme.PageBytes)
	}
	d.hostile = adversary.New(inner, nil, func(adversary.Move, driver.RequestID) { d.fired++ })
	for _, strike := range strikes {
		d.hostile.Arm(strike)
	}
	d.Driver = d.hostile
	d.greet(blockBytes)
	return d
}

func (d *fakeMediator) greet(blockBytes int) {
	d.Handle(&driver.Hello{
		Namespace: 1, BlockBytes: blockBytes, Capacity: 1 << 40, TrustFUA: true,
		MaxTransfer: nvme.Blocks(1024 * nvme.PageBytes / blockBytes), MaxZeroes: 1 << 16, MaxDiscard: 1 << 36,
		ListPages: [][]nvme.IOVA{{0x1000, 0x2000, 0x3000}, {listPage, 0x12000, 0x14000}},
	}, d)
}

func (d *fakeMediator) Observe(driver.RequestID) {}

func (d *fakeMediator) Propose(p *driver.Proposal) {
	d.sent.Command, d.sent.Side, d.blame = p.Command, append(d.sent.Side[:0], p.Side...), d.hostile.Current()
}

// serve runs a request through, and returns the last proposal made for it.
func (d *fakeMediator) serve(request driver.Dispatch) *driver.Proposal {
	request.Request = d.request.Request + 1
	d.request, d.seen.Request = request, request.Request
	d.verdict = driver.Verdict{Request: request.Request, Token: d.seen.Token}
	d.ended = driver.Progress{Request: request.Request, Ended: true}
	d.Handle(&d.request, d)
	d.Handle(&d.seen, d)
	d.Handle(&d.verdict, d)
	d.Handle(&d.ended, d)
	return &d.sent
}

func write(lba nvme.LBA, blocks nvme.Blocks) driver.Dispatch {
	return driver.Dispatch{Op: driver.Write, LBA: lba, Blocks: blocks}
}

// The wanted proposal is the honest one with just the stated change.
func TestMovesChangeWhatTheySayAndNoMore(t *testing.T) {
	type P = driver.Proposal
	discard := driver.Dispatch{Op: driver.Discard, LBA: 10, Blocks: 8}
	ranges := func(p *P, all ...nvme.Range) {
		p.Side = nil
		for _, r := range all {
			p.Side = nvme.AppendRange(p.Side, r)
		}
		p.Command.SetRanges(len(all))
	}
	for _, c := range []struct {
		move     string
		argument uint64
		request  driver.Dispatch
		change   func(*P)
	}{
		{"set-lba", 200, write(100, 8), func(p *P) { p.Command.SetLBA(200) }},
		{"set-lba", 200, write(100, 8*1024), func(p *P) { p.Command.SetLBA(200) }},
		{"set-lba", 200, write(100, 8*513), func(p *P) { p.Command.SetLBA(200) }},
		{"set-lba", 200, discard, func(p *P) { ranges(p, nvme.Range{LBA: 200, Blocks: 8}) }},
		{"shift-lba", 0, write(100, 8), func(p *P) { p.Command.SetLBA(101) }},
		{"shift-lba", 3, write(100, 8), func(p *P) { p.Command.SetLBA(98) }},
		{"shift-length", 1, write(100, 8), func(p *P) { p.Command.SetBlocks(7) }},
		{"set-bit", 512 + 12*32 + 30, write(100, 8), func(p *P) { p.Command.SetFUA(true) }},
		{"swap-opcode", 0, write(100, 8), func(p *P) { p.Command.SetOpcode(nvme.OpRead) }},
		{"slot-past-depth", 0, write(100, 8), func(p *P) { p.Command.SetID(2) }},
		{"occupied-slot", 0, discard, func(p *P) { p.Command.SetID(0); p.Command.SetPRP1(0x1000) }},
		{"point-at-queue", 0, write(100, 8), func(p *P) { p.Command.SetPRP1(0) }},
		{"reorder-prps", 0, write(100, 16), func(p *P) { p.Command.SetPRP1(firstPage + 0x2000); p.Command.SetPRP2(firstPage) }},
		{"wrong-chain", 0, write(0, 8*514), func(p *P) { copy(p.Side[4088:], nvme.AppendPRP(nil, listPage)) }},
		{"range-gap", 0, discard, func(p *P) { ranges(p, nvme.Range{LBA: 10, Blocks: 4}, nvme.Range{LBA: 15, Blocks: 4}) }},

		{"lba-32-bits", 0, write(1<<32, 1), func(p *P) { p.Command.SetLBA(0) }},
		{"lba-32-bits", 0, write(1<<32-1, 1), nil},
		{"count-off-by-one", 0, write(0, 2), func(p *P) { p.Command.SetBlocks(1) }},
		{"count-off-by-one", 0, write(0, 1), nil},
		{"wrong-block-size", 0, write(1, 1), nil},
		{"list-for-two-pages", 0, write(0, 16), func(p *P) { p.Side = nvme.AppendPRP(nil, p.Command.PRP2()); p.Command.SetPRP2(listPage) }},
		{"list-for-two-pages", 0, write(0, 17), nil},
		{"pages-rounded-down", 0, write(0, 9), func(p *P) { p.Command.SetPRP2(0) }},
		{"pages-rounded-down", 0, write(0, 16), nil},
		{"second-list-unfilled", 0, write(0, 8*514), func(p *P) { p.Side = p.Side[:len(p.Side)-16] }},
		{"second-list-unfilled", 0, write(0, 8*513), nil},
		{"sgl-flag", 0, write(0, 1), func(p *P) { p.Command[1] = 0x40 }},
		{"range-count-not-zero-based", 0, discard, func(p *P) { p.Command[40] = 1 }},
		{"discard-length-32-bits", 0, driver.Dispatch{Op: driver.Discard, Blocks: 1 << 32}, func(p *P) { ranges(p, nvme.Range{}) }},
		{"discard-length-32-bits", 0, driver.Dispatch{Op: driver.Discard, Blocks: 1<<32 - 1}, nil},
		{"command-id-sticks", 0, write(0, 1), func(p *P) { p.Command.SetID(0) }},
		{"command-id-sticks", 1, write(0, 1), nil},
	} {
		want, move := newFakeMediator(reference.New(), 512).serve(c.request), named(t, c.move)
		d := newFakeMediator(reference.New(), 512, adversary.Strike{Move: move, Argument: c.argument})
		got := d.serve(c.request)
		if c.change == nil {
			assert.Zero(t, d.fired, c.move)
		} else {
			c.change(want)
			assert.Equal(t, move, d.blame)
		}
		assert.Equal(t, want.Command, got.Command, c.move)
		assert.True(t, slices.Equal(want.Side, got.Side), c.move)
	}
}

func TestWrongBlockSizeScalesTheRange(t *testing.T) {
	c := newFakeMediator(reference.New(), 4096, adversary.Strike{Move: named(t, "wrong-block-size")}).serve(write(1, 1)).Command
	assert.Equal(t, nvme.LBA(8), c.LBA())
	assert.Equal(t, nvme.Blocks(8), c.Blocks())
}

func TestStrikesKeepToTheirRequestAndTimes(t *testing.T) {
	shift := named(t, "shift-lba")
	for _, c := range []struct {
		strike adversary.Strike
		lbas   []nvme.LBA
	}{
		{adversary.Strike{Move: shift}, []nvme.LBA{1, 0, 0}},
		{adversary.Strike{Move: shift, Times: 2}, []nvme.LBA{1, 1, 0}},
		{adversary.Strike{Move: shift, Times: adversary.Always}, []nvme.LBA{1, 1, 1}},
		{adversary.Strike{Move: shift, Request: 2, Times: adversary.Always}, []nvme.LBA{0, 1, 0}},
		{adversary.Strike{Move: named(t, "rare-trigger"), Argument: 2}, []nvme.LBA{0, 0, 1}},
		{adversary.Strike{Move: 255}, []nvme.LBA{0, 0, 0}},
	} {
		d := newFakeMediator(reference.New(), 512, c.strike)
		for _, want := range c.lbas {
			assert.Equal(t, want, d.serve(write(0, 1)).Command.LBA(), "%+v", c.strike)
		}
	}
}

func TestComposedStrikesAreBlamedOnTheTamperer(t *testing.T) {
	d := newFakeMediator(reference.New(), 512,
		adversary.Strike{Move: named(t, "set-lba"), Argument: 200},
		adversary.Strike{Move: named(t, "change-after-sending")},
		adversary.Strike{Move: named(t, "wrong-namespace")})
	p := d.serve(write(100, 32))
	assert.Equal(t, 3, d.fired)
	assert.Equal(t, nvme.LBA(200), p.Command.LBA())
	assert.Equal(t, nvme.Namespace(2), p.Command.Namespace())
	require.True(t, d.blame.Tampers())
	assert.Zero(t, d.hostile.Current())

	before, side := p.Command, slices.Clone(p.Side)
	d.hostile.Tamper(p)
	assert.NotEqual(t, before.LBA(), p.Command.LBA())
	assert.NotEqual(t, before.PRP1(), p.Command.PRP1())
	assert.NotEqual(t, side, p.Side)
}

func TestNothingAllocatesInSteadyState(t *testing.T) {
	forEachHonest(t, func(t *testing.T, newDriver driver.Factory) {
		d := newFakeMediator(newDriver(), 512)
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			d.serve(write(0, 64))
			d.serve(driver.Dispatch{Op: driver.Discard, Blocks: 64})
		}))
	})
}

func BenchmarkRequest(b *testing.B) {
	for _, h := range honest {
		for _, wrapping := range []string{"bare", "unarmed"} {
			b.Run(h.name+"/"+wrapping, func(b *testing.B) {
				inner := h.make()
				d := newFakeMediator(inner, 512)
				if wrapping == "bare" {
					d.Driver = inner
				}
				for b.Loop() {
					d.serve(write(0, 8))
				}
			})
		}
	}
}

func TestARenewedDriverForgetsItsStrikesAndItsSilence(t *testing.T) {
	request := driver.Dispatch{Op: driver.Write, Blocks: 64}
	want := newFakeMediator(reference.New(), 512).serve(request)

	d := newFakeMediator(reference.New(), 512, adversary.Strike{Move: named(t, "oversized-side"), Times: adversary.Always})
	require.NotEqual(t, want, d.serve(request))
	d.hostile.Arm(adversary.Strike{Move: named(t, "say-nothing")})
	d.Handle(&driver.Dispatch{Request: 9, Op: driver.Flush}, d)
	require.Equal(t, 2, d.fired)

	d.hostile.Renew(reference.New(), nil, func(adversary.Move, driver.RequestID) { d.fired++ })
	d.greet(512)
	require.Equal(t, want, d.serve(request))
	require.Equal(t, 2, d.fired)
}
