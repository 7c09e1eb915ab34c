package mediator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// check is require.NoError for paths whose time or allocations are measured.
func check(t testing.TB, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func collectOK(t testing.TB, m *mediator.Mediator) (count int) {
	for result, ok := m.Collect(); ok; result, ok = m.Collect() {
		if count++; result.Outcome != mediator.OK {
			t.Fatalf("request %d ended as %v", result.Request, result.Outcome)
		}
	}
	return count
}

// nullBus leaves bring-up to the model. Once live, it maps nothing and answers
// every command with success at its doorbell.
type nullBus struct {
	*spyBus
	live  bool
	phase bool
}

func (b *nullBus) Map(memory []byte, access device.Access) (device.IOVA, error) {
	if b.live {
		return 1 << 40, nil
	}
	return b.spyBus.Map(memory, access)
}

func (b *nullBus) Unmap(device.IOVA) error { return nil }

func (b *nullBus) WriteRegister(register device.Register, tail uint32) {
	switch {
	case !b.live:
		b.spyBus.WriteRegister(register, tail)
	case register == submitDoorbell:
		index := int(tail) - 1
		if tail == 0 {
			index = len(b.commands)/nvme.CommandBytes - 1
		}
		b.phase = b.phase != (index == 0)
		completion := (*nvme.Completion)(b.completions[index*nvme.CompletionBytes:])
		completion.SetID((*nvme.Command)(b.commands[index*nvme.CommandBytes:]).ID())
		completion.SetPhase(b.phase)
	}
}

// writeLoop takes the same writes from Submit to Collect again and again, each in a slot of its own.
// Their commands are encoded beforehand. Tokens come from crypto/rand, and the log is in memory.
type writeLoop struct {
	testMediator
	requests []mediator.Request
	drafts   []*draft
	seen     driver.Observation
}

func newWriteLoop(t testing.TB, writes int, blocks nvme.Blocks) *writeLoop {
	l, bus := &writeLoop{testMediator: testMediator{t: t}}, &nullBus{spyBus: newSpyBus(t, model.Config{})}
	l.openAndAttach(mediator.Config{Bus: bus, Clock: new(fakeClock)})
	bus.live = true
	for i := range writes {
		req := l.submit(write(nvme.LBA(100*i), blocks))
		l.requests, l.drafts = append(l.requests, req.Request), append(l.drafts, l.draftIn(req, driver.Slot(i)))
	}
	return l
}

// commit observes and proposes for each write.
func (l *writeLoop) commit() {
	for _, p := range l.drafts {
		l.port.Observe(p.Request, &l.seen)
		p.Token = l.seen.Token
		l.port.Propose(&p.Proposal)
	}
}

// resubmit collects the results, and submits each write again.
func (l *writeLoop) resubmit() {
	check(l.t, l.Poll())
	if collectOK(l.t, l.Mediator) != len(l.requests) {
		l.t.Fatal("a write did not end")
	}
	for i := range l.requests {
		check(l.t, l.Submit(l.requests[i], l.port))
		l.port.Next() // the Progress
		l.port.Next() // the Dispatch
	}
}

var commitSizes = []nvme.Blocks{8, 256}

func TestTheCommitPathDoesNotAllocate(t *testing.T) {
	for _, blocks := range commitSizes {
		loop := newWriteLoop(t, 1, blocks)
		// AllocsPerRun rounds down, so each run is many commits.
		require.Zero(t, testing.AllocsPerRun(4, func() {
			for range 1000 {
				loop.commit()
				loop.resubmit()
			}
		}), "%d blocks", blocks)
	}
}

// BenchmarkWholeRequest also has the submission, the mapping, the completion and the reply.
func BenchmarkWholeRequest(b *testing.B) {
	for _, blocks := range commitSizes {
		b.Run(fmt.Sprintf("%dKiB", blocks*blockBytes/1024), func(b *testing.B) {
			loop := newWriteLoop(b, 1, blocks)
			b.ReportAllocs()
			for b.Loop() {
				loop.commit()
				loop.resubmit()
			}
		})
	}
}

// BenchmarkCommit times observe, propose, validate and commit, for eight writes of
// 4 KiB that fill a queue. Its figure is the median of those rounds, so that being
// descheduled does not count. The allocations are those of the whole round.
func BenchmarkCommit(b *testing.B) {
	const writes = 8
	loop := newWriteLoop(b, writes, 8)
	var latest [1 << 16]time.Duration
	b.ReportAllocs()
	for round := 0; b.Loop(); round++ {
		start := time.Now()
		loop.commit()
		latest[round%len(latest)] = time.Since(start)
		loop.resubmit()
	}
	rounds := latest[:min(b.N, len(latest))]
	slices.Sort(rounds)
	b.ReportMetric(float64(rounds[len(rounds)/2])/writes, "ns/commit")
}
