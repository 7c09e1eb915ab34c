package generate

import (
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Focus is a shape of work that chance would seldom bring about, with the attacks that suit it.
type Focus uint8

const (
	NoFocus Focus = iota
	// Barrages is ordinary work, with many attacks on each of some requests.
	Barrages
	// LongLists has a few transfers whose PRP lists end at or near the end of a list page.
	LongLists
	// LargeDiscards has discards that can fill 256 ranges, and lengths around 2^32.
	LargeDiscards
	// Overlaps has requests of every kind that meet, contain or just miss each other.
	Overlaps
	// FullQueue keeps 32 to 64 commands in the device.
	FullQueue
	// ManyPending keeps 256 requests pending, or more.
	ManyPending
	// Straggler has one command outlast many others, while the fallback waits for its blocks.
	Straggler
	// Holds has the fallback compete with other drivers for a few blocks and slots, until they are held for it.
	Holds
	// LastSlot has slot 63 use every command id that it has.
	LastSlot
	// ManyTokens keeps dozens of tokens alive on ranges that overlap, while commands on them start and end.
	ManyTokens
)

// StragglerRequest is the slow request, and the next is on its blocks. The first would always get the slot that is held for the fallback.
const StragglerRequest = 2

// DrawFocus gives some mixes a focus. It leaves their depth and their drivers as they are.
// A run of a given length is to be ordinary work, so it gets no focus that makes each request costly.
func (m *Mix) DrawFocus(s *choice.Source, lengthIsGiven bool) {
	if m.Fixed || m.Requests == 0 || m.Requests > 1000 {
		return
	}
	depth := m.Mediator.Depth
	switch {
	case m.Device.TransferPages >= 128 || depth <= 4 && s.OneIn(64) || s.OneIn(400):
		if !lengthIsGiven {
			m.focusOnLongLists(s)
		}
	case depth == driver.MaxSlots && s.OneIn(5):
		m.focusOnFullQueue(s)
	case depth >= 8 && s.OneIn(45):
		m.focusOnManyPending(s)
	case depth >= 2 && s.OneIn(10):
		if m.focusOnOverlaps(s); !lengthIsGiven && s.OneIn(6) {
			m.addBacklog(choice.Pick(s, 280, 280, 280, 80))
		} else if !lengthIsGiven && depth >= 16 && s.OneIn(3) {
			m.focusOnManyTokens(s)
		}
	case lengthIsGiven:
	case depth == 1 && s.OneIn(32):
		m.wrapCommandIDs(s)
	case depth <= 16 && s.OneIn(24):
		m.focusOnLargeDiscards(s)
	case depth <= 16 && s.OneIn(6):
		m.focusOnBarrages(s)
	case m.Fallback && depth >= 2 && depth <= 8 && s.OneIn(7):
		m.focusOnHolds(s)
	case m.Fallback && depth >= 3 && s.OneIn(18):
		m.focusOnStraggler(s)
	case depth == driver.MaxSlots && s.OneIn(20):
		m.focusOnLastSlot(s)
	}
}

// wrapCommandIDs has one mediator live until its only slot has used every id. Most runs that
// are drawn with enough requests for that lose their mediator first.
func (m *Mix) wrapCommandIDs(s *choice.Source) {
	m.Requests, m.Window, m.longOdds, m.shortBlocks = s.Between(1050, 1100), min(m.Window, 4), 0, 2
	m.Faults, m.Crashes, m.NoStalls, m.MoveOdds, m.Mediator.MaxPending = false, false, true, 24, 0
	m.relax()
}

func (m *Mix) focusOnLastSlot(s *choice.Source) {
	m.wrapCommandIDs(s)
	m.Focus, m.Window, m.MoveOdds = LastSlot, 1, 0
	m.Device.QueueEntries, m.Device.Variant = 128, "" // neither may lower the depth
}

func (m *Mix) focusOnBarrages(s *choice.Source) {
	m.Focus, m.Requests, m.durableOdds = Barrages, min(m.Requests, 24), 3
	m.useVerbs(scenario.Read, scenario.Write, scenario.Write, scenario.Flush, scenario.WriteZeroes, scenario.Discard)
	switch {
	case s.OneIn(4): // short lists of one length, each of which can be mistaken for the last
		m.Requests, m.Device.TransferPages = min(m.Requests, 6), choice.Pick(s, 4, 8, 16)
		m.useVerbs(scenario.Read, scenario.Write)
		m.longOdds, m.scatterOdds = 1, choice.Pick(s, 1, 1, 2)
		m.allowBarrages(1, 48)
	case s.OneIn(10): // budgets that outgrow a byte
		m.Requests = 2
		m.relax()
		m.allowBarrages(1, 260)
		if limits := &m.Mediator; s.OneIn(2) {
			limits.ProposalBudget, limits.ObservationBudget = limits.ObservationBudget, limits.ProposalBudget
		}
		m.OverrunOdds = 1
	default:
		m.longOdds = choice.Pick(s, 0, 3, 6)
		m.allowBarrages(1, 24)
	}
}

// addBacklog puts requests that no driver will touch ahead of the others, which are then far down the mediator's tables.
func (m *Mix) addBacklog(requests int) {
	m.Backlog, m.Requests, m.Window = requests, m.Requests+requests, m.Window+requests
	// Slow messages make for races, which a table that is not walked to its end would miss.
	m.Mediator.MaxPending, m.MessageDelay = m.Window, 150*time.Microsecond
	// The fallback gets them all at once, and may have to ask about each before anything changes.
	m.Mediator.MessageBudget = max(m.Mediator.MessageBudget, 4*m.Window)
}

// allowBarrages has one request in so many attacked for so many rounds, and raises the budgets to fit.
func (m *Mix) allowBarrages(odds, rounds int) {
	m.BarrageOdds, m.BarrageRounds, m.OverrunOdds = odds, rounds, 16
	limits := &m.Mediator
	limits.ProposalBudget, limits.ObservationBudget = rounds+8, rounds+16
	limits.MessageBudget = max(limits.MessageBudget, 4*rounds*min(m.Window, 8), 16*m.Window)
	// A stall lasts until a budget is spent, which would now cost as much as a barrage and try less.
	m.NoStalls = rounds > 32
}

// useVerbs draws requests from those of the verbs that the specification defines, if there are any.
func (m *Mix) useVerbs(verbs ...scenario.Verb) {
	var defined []scenario.Verb
	for _, verb := range verbs {
		if m.vocabulary[verb].Defined {
			defined = append(defined, verb)
		}
	}
	if len(defined) > 0 {
		m.verbs = defined
	}
}

// relax puts back the default time limits, so that a costly shape is not cut short.
func (m *Mix) relax() {
	limits := &m.Mediator
	m.Tight, limits.TokenLifetime, limits.CommandTimeout, limits.Deadline, limits.TickInterval = false, 0, 0, 0, 0
}

func (m *Mix) focusOnLongLists(s *choice.Source) {
	m.Focus, m.Requests, m.Window = LongLists, s.Between(2, 3), min(m.Window, 2)
	d := &m.Device
	d.TransferPages, d.BlockBytes, d.Blocks = choice.Pick(s, 1024, 1024, 1024, 1024, 512, 256), 4096, max(d.Blocks, 1<<20)
	if s.OneIn(8) {
		d.BlockBytes = 512
	}
	m.useVerbs(scenario.Read, scenario.Read, scenario.Write)
	m.scatterOdds, m.Mediator.MaxPending, m.MoveOdds = choice.Pick(s, 1, 1, 2), 0, 0
	m.relax()
	m.allowBarrages(1, 120)
	m.drawZones(s, zone{0, d.Blocks})
	// One small zone keeps the read-back to about one request's length.
	m.zones = m.zones[:1]
}

func (m *Mix) focusOnLargeDiscards(s *choice.Source) {
	m.Focus, m.Requests = LargeDiscards, s.Between(3, 6)
	m.Device.Blocks = 1 << 41
	m.useVerbs(scenario.Discard, scenario.Discard, scenario.Discard, scenario.Discard, scenario.WriteZeroes)
	m.relax()
	m.allowBarrages(1, 48)
	m.drawZones(s, zone{0, m.Device.Blocks})
}

func (m *Mix) focusOnOverlaps(s *choice.Source) {
	m.Focus, m.Requests, m.Window = Overlaps, s.Between(16, 32), choice.Pick(s, 2, 3, 4, 6)
	m.Device.Blocks, m.Device.QueueEntries = 1<<41, max(m.Device.QueueEntries, 5)
	m.useVerbs(scenario.Read, scenario.Write, scenario.WriteZeroes, scenario.Discard)
	m.Mediator.MaxPending, m.longOdds = 0, choice.Pick(s, 0, 3, 6)
	m.MessageDelay, m.DeviceDelay, m.ClientDelay = 3*time.Microsecond, 400*time.Microsecond, 10*time.Microsecond
	m.relax()
	m.drawZones(s, zone{0, m.Device.Blocks})
}

func (m *Mix) focusOnManyTokens(s *choice.Source) {
	m.Focus, m.Requests, m.Window, m.longOdds = ManyTokens, s.Between(40, 64), s.Between(16, 32), 0
	m.Device.QueueEntries, m.shortBlocks = 128, choice.Pick(s, 2, 4, 8)
	// Messages are slower than the device, so a token meets many changes before it is shown.
	m.MessageDelay, m.DeviceDelay, m.ClientDelay = 200*time.Microsecond, 100*time.Microsecond, 0
	m.Mediator.MessageBudget = max(m.Mediator.MessageBudget, 16*m.Window)
	blocks := uint64(m.Window * m.shortBlocks)
	m.zones = []zone{{choice.Pick(s, 0, 1<<16-blocks/2, 1<<32-blocks/2, s.Below(1<<40)), blocks}}
}

func (m *Mix) focusOnHolds(s *choice.Source) {
	m.Focus, m.Requests, m.Window, m.longOdds, m.shortBlocks = Holds, s.Between(32, 64), 8, 0, choice.Pick(s, 2, 4)
	m.useVerbs(scenario.Read, scenario.Write, scenario.Write, scenario.WriteZeroes)
	m.MessageDelay, m.DeviceDelay, m.ClientDelay = 100*time.Microsecond, choice.Pick[time.Duration](s, 20, 100)*time.Microsecond, 0
	m.Mediator.MaxPending, m.Mediator.MessageBudget = 0, 1024
	m.relax()
	m.zones = []zone{{m.zones[0].start, min(m.zones[0].blocks, 4)}}
}

func (m *Mix) focusOnStraggler(s *choice.Source) {
	m.Focus, m.Requests, m.Window, m.longOdds, m.shortBlocks = Straggler, choice.Pick(s, 48, 330), 3, 0, 1
	m.useVerbs(scenario.Write, scenario.WriteZeroes)
	m.Device.Blocks, m.Device.QueueEntries = max(m.Device.Blocks, 1<<20), max(m.Device.QueueEntries, 5)
	m.MessageDelay, m.DeviceDelay, m.ClientDelay = 0, 10*time.Microsecond, 10*time.Microsecond
	// A reset would end the wait.
	m.Faults, m.Crashes, m.NoStalls, m.MoveOdds, m.Mediator.MaxPending = false, false, true, 48, 0
	m.relax()
	m.drawZones(s, zone{0, m.Device.Blocks})
}

func (m *Mix) focusOnFullQueue(s *choice.Source) {
	m.Focus, m.Window = FullQueue, s.Between(68, 80)
	m.Requests = m.Window + s.Between(8, 40)
	// A queue has one entry more than it has room for commands.
	m.Device.QueueEntries = choice.Pick(s, 128, 128, 65, 65, 64, 34, 33, 128, 65)
	m.Mediator.MaxPending = m.Window
	m.crowd(s)
}

func (m *Mix) focusOnManyPending(s *choice.Source) {
	m.Focus, m.Window = ManyPending, s.Between(260, 280)
	m.Requests, m.Device.QueueEntries = m.Window+20, 128
	m.Mediator.MaxPending = choice.Pick(s, 256, 257, 300, 300, 300)
	m.crowd(s)
	m.shortBlocks = 1
}

// crowd has short requests come much faster than the device finishes them.
func (m *Mix) crowd(s *choice.Source) {
	m.Device.Blocks, m.Device.Variant = max(m.Device.Blocks, 1<<20), ""
	m.MessageDelay, m.DeviceDelay, m.ClientDelay = choice.Pick[time.Duration](s, 0, 3)*time.Microsecond, 20*time.Millisecond, 0
	m.longOdds, m.MoveOdds = 0, 12
	m.shortBlocks = choice.Pick(s, 2, 2, 3*nvme.PageBytes/m.Device.BlockBytes)
	m.relax()
	m.allowBarrages(12, 6)
	m.NoStalls = true
	m.drawZones(s, zone{0, m.Device.Blocks})
}
