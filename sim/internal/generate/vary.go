package generate

import (
	"time"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/sim/scenario"
)

// This file draws what should make no difference: how the controller describes itself and how long it takes,
// and how old the clock and the log are. Its caller gives it a stream of its own.

// laterVariants are those that Draw leaves out.
var laterVariants = scenario.Variants()[len(variants):]

// VaryDevice draws the freedoms that NVMe leaves a controller. It keeps the capacity, and so the zones.
func (m *Mix) VaryDevice(s *choice.Source) {
	d := &m.Device
	if s.OneIn(2) {
		d.Noise = 1 + s.Below(1<<20)
	}
	if s.OneIn(4) {
		d.Namespace = choice.Pick[uint32](s, 2, 3, 255, 256, 257, 1<<16+1, 1<<24)
	}
	if s.OneIn(8) {
		d.DoorbellStride = s.Between(2, 15)
	}
	if s.OneIn(8) {
		d.AtomicBlocks = choice.Pick(s, 2, 256, 257, 1<<16)
	}
	if s.OneIn(6) && d.QueueEntries == 128 && m.Focus == NoFocus {
		d.QueueEntries = choice.Pick(s, 4, 9, 17, 64, 65, 256, 257, 258, 1024, 1<<15+1)
	}
	if s.OneIn(5) {
		d.ReadyTimeout = choice.Pick[time.Duration](s, 1, 2, 5, 20, 64, 128, 255, 256, 300, 1200) * time.Second / 2
		d.ReadyTime = choice.Pick(s, d.ReadyTimeout, d.ReadyTimeout, d.ReadyTimeout/2, time.Millisecond)
		d.LeftStarting = s.OneIn(3)
	}
	if s.OneIn(8) {
		d.AdminTime = choice.Pick(s, 55*time.Second, 31*time.Second, 3*time.Second, 20*time.Millisecond)
	}
	m.Mediator.Oversleeps = d.ReadyTime+d.AdminTime > 0 && s.OneIn(6)
}

// VaryLimits draws the block sizes and limits that Draw leaves out. It suits only requests that are yet to be drawn.
func (m *Mix) VaryLimits(s *choice.Source) {
	d := &m.Device
	m.longestRead = m.Focus == LongLists && d.BlockBytes == 512
	if m.Focus == NoFocus && d.BlockBytes == 512 && s.OneIn(4) {
		d.BlockBytes = choice.Pick(s, 1024, 2048)
	}
	switch unlimited := d.Variant == "" && d.ZeroesPages == 0; {
	case unlimited && (m.Focus == Barrages || m.Focus == LargeDiscards) && s.OneIn(2):
		// Only a request in pieces has a last piece to attack.
		d.ZeroesPages, d.DiscardBlocks = 2, choice.Pick[uint64](s, 3, 5, 300)
		if m.Focus == LargeDiscards {
			d.DiscardBlocks = choice.Pick[uint64](s, 300, 1<<32+7)
		}
	case !unlimited || m.Focus != NoFocus && m.Focus != LargeDiscards:
	case m.Focus == LargeDiscards && s.OneIn(4):
		d.Variant = "long-ranges"
	case s.OneIn(8):
		d.Variant = choice.Pick(s, laterVariants...)
	case s.OneIn(12):
		d.ZeroesPages, d.DiscardBlocks = 1<<s.Between(4, 16), choice.Pick[uint64](s, 1<<16, 1<<16+1, 1<<32-1, 1<<32, 1<<32+7)
	}
}

// Age draws how old the mediator's clock and log are.
func (m *Mix) Age(s *choice.Source) {
	if s.OneIn(2) {
		m.Mediator.Clock = m.drawClock(s)
	}
	if s.OneIn(2) {
		m.Mediator.LogSequence = NearPowerOfTwo(s, 63, uint64(2*m.Requests))
	}
}

// VarySettings draws limits that a host may well choose, though few would: in any order, and very large.
func (m *Mix) VarySettings(s *choice.Source) {
	if m.Focus != NoFocus || m.LongLived {
		return
	}
	limits, f := &m.Mediator, m.Mediator.Filled()
	times := [...]*time.Duration{&limits.TokenLifetime, &limits.CommandTimeout, &limits.Deadline, &limits.TickInterval}
	switch {
	case m.Tight && s.OneIn(2):
		limits.TickInterval = choice.Pick(s, 3*f.Deadline, 2*f.CommandTimeout, f.Deadline+time.Microsecond)
	case m.Tight:
	case s.OneIn(6):
		for _, limit := range times {
			*limit = choice.Pick[time.Duration](s, 700, 1000, 2500, 5000, 9000) * time.Millisecond
		}
	case s.OneIn(6):
		// The ratios stay about the same, or a stalled request would cost more ticks.
		scale := choice.Pick[time.Duration](s, 3, 5, 70, 5000)
		if m.Requests <= 48 && s.OneIn(4) {
			scale = 150_000
		}
		for i, was := range [...]time.Duration{f.TokenLifetime + time.Microsecond, f.CommandTimeout, f.Deadline, f.TickInterval} {
			*times[i] = was * scale
		}
	}
	// Cut short, each of these is zero or one.
	huge := func() int { return 1<<choice.Pick(s, 16, 32, 32) + s.Between(0, 1) }
	if limits.MaxPending == 0 && s.OneIn(12) {
		limits.MaxPending = huge()
	}
	// A move that goes on until such a budget is spent would never end.
	if m.MoveOdds == 0 && s.OneIn(3) {
		limits.ObservationBudget, limits.ProposalBudget, limits.MessageBudget = huge(), huge(), huge()
	} else if s.OneIn(16) {
		limits.MessageBudget = max(limits.MessageBudget, 4096)
	}
}

// drawClock starts just before a count of nanoseconds, or of a longer unit, gains a bit. Either
// the run's own work crosses that moment, or the time limits that it sets do.
func (m *Mix) drawClock(s *choice.Source) time.Duration {
	unit := choice.Pick(s, time.Nanosecond, time.Nanosecond, time.Microsecond, time.Millisecond, time.Second)
	edge := unit << choice.Pick(s, 31, 32, 16, s.Between(8, 32))
	if unit == time.Nanosecond && s.OneIn(2) {
		edge = 1 << s.Between(33, 62)
	}
	f := m.Mediator.Filled()
	length := time.Duration(m.Requests/m.Window+1) * (m.MessageDelay + m.DeviceDelay + m.ClientDelay + time.Microsecond)
	lead := time.Duration(s.Below(uint64(choice.Pick(s, length, length, f.TokenLifetime, f.CommandTimeout, f.Deadline))))
	return max(edge-lead, 0)
}

// NearPowerOfTwo draws a number that is at most lead below 2^k, for some k from 8 to most. It favours the widths of integers.
func NearPowerOfTwo(s *choice.Source, most int, lead uint64) uint64 {
	edge := uint64(1) << min(choice.Pick(s, 8, 16, 31, 32, 32, 63, s.Between(8, most), s.Between(8, most)), most)
	return edge - s.Below(min(lead+1, edge))
}
