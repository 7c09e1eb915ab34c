package mediator_test

import (
	"fmt"
	"runtime"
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

const backlogDepth = 8

// backlog keeps so many scattered writes of 4 KiB pending, and serves the oldest eight at a time. Each has a new id.
type backlog struct {
	testMediator
	pending int
	// observesAll has every request observed at its dispatch too, so that all hold a live token.
	observesAll bool
	oldest      driver.RequestID
	request     mediator.Request
	proposal    driver.Proposal
	seen        driver.Observation
}

func newBacklog(t testing.TB, pending int, observesAll bool) *backlog {
	l, bus := &backlog{testMediator: testMediator{t: t}, pending: pending, observesAll: observesAll, oldest: 1}, &nullBus{spyBus: newSpyBus(t, model.Config{})}
	l.openAndAttach(mediator.Config{Bus: bus, Clock: new(fakeClock), Limits: mediator.Limits{Depth: backlogDepth, MaxPending: pending}})
	l.AttachFallback()
	bus.live = true
	l.request = mediator.Request{Op: driver.Write, Blocks: 8, Buffer: mediator.Buffer{Segments: [][]byte{device.NewPages(1)}}}
	l.proposal.Command.SetOpcode(nvme.OpWrite)
	l.proposal.Command.SetNamespace(1)
	l.proposal.Command.SetBlocks(8)
	for range pending {
		l.submitNext()
	}
	return l
}

func scatteredLBA(id driver.RequestID) nvme.LBA { return nvme.LBA(id*40503%(1<<17)) * 8 }

func (l *backlog) submitNext() {
	l.lastID++
	l.request.ID, l.request.LBA = l.lastID, scatteredLBA(l.lastID)
	check(l.t, l.Submit(l.request, l.port))
	l.port.Next() // a Progress
	l.port.Next() // the Dispatch
	if l.observesAll {
		l.port.Observe(l.lastID, &l.seen)
	}
}

func (l *backlog) serve(rounds int) {
	for range rounds {
		for slot := range nvme.CommandID(backlogDepth) {
			l.port.Observe(l.oldest, &l.seen)
			l.proposal.Token = l.seen.Token
			l.proposal.Command.SetID(slot)
			l.proposal.Command.SetLBA(scatteredLBA(l.oldest))
			l.proposal.Command.SetPRP1(l.seen.Pages[0])
			l.port.Propose(&l.proposal)
			l.oldest++
		}
		check(l.t, l.Poll())
		if collectOK(l.t, l.Mediator) != backlogDepth {
			l.t.Fatal("a write did not end")
		}
		for range backlogDepth {
			l.submitNext()
		}
	}
}

func TestALongBacklogDoesNotAllocate(t *testing.T) {
	for _, observesAll := range []bool{false, true} {
		l := newBacklog(t, 4096, observesAll)
		l.serve(600) // until every request has been replaced
		// AllocsPerRun rounds down, so each run is many requests.
		require.Zero(t, testing.AllocsPerRun(4, func() { l.serve(500) }))
	}
}

// BenchmarkPending times a whole request with few pending and with many. The sizes take turns,
// and each figure is the median of the turns' ratios, so that a busy machine affects them alike.
func BenchmarkPending(b *testing.B) {
	const rounds = 512
	for name, observesAll := range map[string]bool{"observed-when-served": false, "all-observed": true} {
		b.Run(name, func(b *testing.B) {
			var backlogs []*backlog
			for _, pending := range []int{8, 256, 4096} {
				backlogs = append(backlogs, newBacklog(b, pending, observesAll))
				backlogs[len(backlogs)-1].serve(8 * rounds)
			}
			figures := make([][]float64, len(backlogs))
			var allocations uint64
			for b.Loop() {
				var fewest time.Duration
				for i, l := range backlogs {
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					start := time.Now()
					l.serve(rounds)
					took := time.Since(start)
					runtime.ReadMemStats(&after)
					if allocations += after.Mallocs - before.Mallocs; i == 0 {
						fewest = took
						figures[0] = append(figures[0], float64(took)/rounds/backlogDepth)
					} else {
						figures[i] = append(figures[i], float64(took)/float64(fewest))
					}
				}
			}
			for i, l := range backlogs {
				unit := fmt.Sprintf("%d/8", l.pending)
				if i == 0 {
					unit = "ns/request@8"
				}
				slices.Sort(figures[i])
				b.ReportMetric(figures[i][b.N/2], unit)
			}
			b.ReportMetric(float64(allocations)/float64(b.N*len(backlogs)*rounds*backlogDepth), "allocs/request")
		})
	}
}
