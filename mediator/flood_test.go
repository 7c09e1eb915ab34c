package mediator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

const (
	floodBatch = 4
	// requestsPerFlooder is how many requests a flooder is given before it exceeds its message budget.
	requestsPerFlooder = 2000
)

// flooder gets each request done, but only after a superseded, a forged, a wrong
// and a replayed proposal, and twice the observations that those need.
type flooder struct {
	driver.Driver
	driver.Sender
	reasons *[driver.Stopped + 1]int
	// exceedsBudget makes it send until the host cuts it off.
	exceedsBudget bool

	superseded driver.Token
	isSecond   bool
	sentWrong  [floodBatch]driver.RequestID
	junk       driver.Proposal
}

func (f *flooder) Handle(event driver.Event, out driver.Sender) {
	f.Sender = out
	for i := 0; f.exceedsBudget && i < 2*defaults.MessageBudget; i++ {
		out.Observe(0)
	}
	switch e := event.(type) {
	case *driver.Verdict:
		f.reasons[e.Reason]++
	case *driver.Observation:
		if f.isSecond = !f.isSecond; f.isSecond {
			f.superseded = e.Token
			return
		}
	}
	f.Driver.Handle(event, f)
}

func (f *flooder) Observe(id driver.RequestID) {
	f.Sender.Observe(id)
	f.Sender.Observe(id)
}

func (f *flooder) Propose(p *driver.Proposal) {
	sentWrong := &f.sentWrong[p.Request%floodBatch]
	if *sentWrong == p.Request {
		f.Sender.Propose(p)
		return
	}
	*sentWrong = p.Request
	p.Command.SetLBA(p.Command.LBA() + 1)
	f.Sender.Propose(p)
	forged := p.Token
	forged[0]++
	for _, token := range [...]driver.Token{p.Token, f.superseded, forged} {
		f.junk = driver.Proposal{Token: token, Command: p.Command, Side: p.Side}
		f.Sender.Propose(&f.junk)
	}
}

// flood is a mediator over the model, with a flooder and an honest fallback.
type flood struct {
	t              testing.TB
	m              *mediator.Mediator
	port           *mediator.Port
	flooder        *flooder
	host, fallback *mediator.Host
	buffer         mediator.Buffer

	requests, retired int
	reasons           [driver.Stopped + 1]int
}

func newFlood(t testing.TB, log commitlog.Log) *flood {
	controller, err := model.New(model.Config{NoCache: true})
	require.NoError(t, err)
	m, err := mediator.Open(mediator.Config{Bus: controller, Clock: new(fakeClock), Log: log})
	require.NoError(t, err)
	f := &flood{t: t, m: m, fallback: mediator.NewHost(m.AttachFallback(), reference.New()), buffer: write(0, 1).Buffer}
	f.attach()
	return f
}

func (f *flood) attach() {
	f.port, f.flooder = f.m.Attach(), &flooder{Driver: reference.New(), reasons: &f.reasons}
	f.host = mediator.NewHost(f.port, f.flooder)
}

// runUntil submits and finishes requests until the total reaches the number given.
func (f *flood) runUntil(requests int) {
	for f.requests < requests {
		for range floodBatch {
			f.requests++
			id := driver.RequestID(f.requests)
			request := mediator.Request{ID: id, Op: driver.Write, LBA: nvme.LBA(id % 64), Blocks: 1, Buffer: f.buffer}
			check(f.t, f.m.Submit(request, f.port))
		}
		f.flooder.exceedsBudget = f.requests%requestsPerFlooder == requestsPerFlooder/2
		f.finishBatch()
	}
}

func (f *flood) finishBatch() {
	for turn, ended := 0, 0; ended < floodBatch; turn++ {
		if _, err := f.host.Step(); err != nil {
			f.retired++
			f.attach()
		}
		_, err := f.fallback.Step()
		check(f.t, err)
		check(f.t, f.m.Poll())
		ended += collectOK(f.t, f.m)
		if turn == 100 {
			f.t.Fatalf("request %d does not end", f.requests)
		}
	}
}

// liveHeapBytesAt runs until that many requests are done, and then measures the heap.
func (f *flood) liveHeapBytesAt(requests int) float64 {
	f.runUntil(requests)
	return liveHeapBytes(f)
}

// maxGrowthBytes is the growth that is allowed. A leak of a byte for each request, or of a port
// for each retired driver, would exceed it.
const maxGrowthBytes = 16 << 10

func TestMemoryIsFlatUnderAFlood(t *testing.T) {
	const early, late = 2 * requestsPerFlooder, 20 * requestsPerFlooder
	f := newFlood(t, nil)
	before := f.liveHeapBytesAt(early)
	require.Less(t, f.liveHeapBytesAt(late)-before, float64(maxGrowthBytes))

	require.Equal(t, late/requestsPerFlooder, f.retired)
	for _, reason := range []driver.Reason{driver.Accepted, driver.Forged, driver.Replayed, driver.Superseded, driver.Mismatch} {
		// A retired flooder loses one batch, and the last verdicts of the one before.
		require.GreaterOrEqual(t, f.reasons[reason], late-f.retired*2*floodBatch, "%v", reason)
	}
	require.Zero(t, testing.AllocsPerRun(4, func() { f.runUntil(f.requests + 160) }), "allocations in 160 requests")
}

func TestTheFloodNoticesALogThatKeepsEverything(t *testing.T) {
	f := newFlood(t, new(spyLog))
	before := f.liveHeapBytesAt(requestsPerFlooder)
	require.Greater(t, f.liveHeapBytesAt(2*requestsPerFlooder)-before, float64(maxGrowthBytes))
}

func BenchmarkFloodMemory(b *testing.B) {
	for b.Loop() {
		f := newFlood(b, nil)
		early, late := f.liveHeapBytesAt(1_000_000), f.liveHeapBytesAt(10_000_000)
		b.ReportMetric(early, "live-B@1M")
		b.ReportMetric(late, "live-B@10M")
		b.ReportMetric(late/early, "10M/1M")
		b.ReportMetric(float64(f.retired), "drivers-retired")
	}
}
