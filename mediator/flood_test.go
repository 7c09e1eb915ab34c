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
	// floodTenure is how many requests a flooder is given before it overdoes it.
	floodTenure = 2000
)

// flooder gets each request done, but only after a superseded, a forged, a wrong
// and a replayed proposal, and twice the observations that those need.
type flooder struct {
	driver.Driver
	driver.Sender
	reasons *[driver.Stopped + 1]int
	// overdoing makes it send until the host cuts it off.
	overdoing bool

	superseded driver.Token
	isSecond   bool
	wronged    [floodBatch]driver.RequestID
	junk       driver.Proposal
}

func (f *flooder) Handle(event driver.Event, out driver.Sender) {
	f.Sender = out
	for i := 0; f.overdoing && i < 2*defaults.MessageBudget; i++ {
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
	wronged := &f.wronged[p.Request%floodBatch]
	if *wronged == p.Request {
		f.Sender.Propose(p)
		return
	}
	*wronged = p.Request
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

// runUntil stops at so many requests in all.
func (f *flood) runUntil(requests int) {
	for f.requests < requests {
		for range floodBatch {
			f.requests++
			id := driver.RequestID(f.requests)
			request := mediator.Request{ID: id, Op: driver.Write, LBA: nvme.LBA(id % 64), Blocks: 1, Buffer: f.buffer}
			check(f.t, f.m.Submit(request, f.port))
		}
		f.flooder.overdoing = f.requests%floodTenure == floodTenure/2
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

// liveHeapBytesAt runs on, and then measures with the mediator still alive.
func (f *flood) liveHeapBytesAt(requests int) float64 {
	f.runUntil(requests)
	return liveHeapBytes(f)
}

// flatBytes is less than a byte for each request, or a port for each retired driver.
const flatBytes = 16 << 10

func TestMemoryIsFlatUnderAFlood(t *testing.T) {
	const early, late = 2 * floodTenure, 20 * floodTenure
	f := newFlood(t, nil)
	before := f.liveHeapBytesAt(early)
	require.Less(t, f.liveHeapBytesAt(late)-before, float64(flatBytes))

	require.Equal(t, late/floodTenure, f.retired)
	for _, reason := range []driver.Reason{driver.Accepted, driver.Forged, driver.Replayed, driver.Superseded, driver.Mismatch} {
		// A retired flooder loses one batch, and the last verdicts of the one before.
		require.GreaterOrEqual(t, f.reasons[reason], late-f.retired*2*floodBatch, "%v", reason)
	}
	require.Zero(t, testing.AllocsPerRun(4, func() { f.runUntil(f.requests + 160) }), "allocations in 160 requests")
}

func TestTheFloodNoticesALogThatKeepsEverything(t *testing.T) {
	f := newFlood(t, new(spyLog))
	before := f.liveHeapBytesAt(floodTenure)
	require.Greater(t, f.liveHeapBytesAt(2*floodTenure)-before, float64(flatBytes))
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
