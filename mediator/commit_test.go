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

// newNullRig has tokens from crypto/rand, and the log in memory.
func newNullRig(t testing.TB) *rig {
	bus := &nullBus{spyBus: newSpyBus(t, model.Config{})}
	m, err := mediator.Open(mediator.Config{Bus: bus, Clock: new(fakeClock)})
	require.NoError(t, err)
	bus.live = true
	r := &rig{t: t, Mediator: m, port: m.Attach()}
	hello, _ := r.port.Next()
	r.hello = *hello.(*driver.Hello)
	return r
}

// commitPath returns a function that takes one write from Submit to Collect. The
// command is encoded beforehand.
func commitPath(t testing.TB, blocks nvme.Blocks) func() {
	r := newNullRig(t)
	m := r.Mediator
	j := r.submit(write(100, blocks))
	p := r.plan(j)

	var seen driver.Observation
	return func() {
		r.port.Observe(j.ID, &seen)
		p.Token = seen.Token
		r.port.Propose(&p.Proposal)
		check(t, m.Poll())
		if collectOK(t, m) != 1 {
			t.Fatal("the write did not end")
		}
		check(t, m.Submit(j.Request, r.port))
		r.port.Next() // the Progress
		r.port.Next() // the Dispatch
	}
}

var commitSizes = []nvme.Blocks{8, 256}

func TestTheCommitPathDoesNotAllocate(t *testing.T) {
	for _, blocks := range commitSizes {
		commit := commitPath(t, blocks)
		// AllocsPerRun rounds down, so each run is many commits.
		require.Zero(t, testing.AllocsPerRun(4, func() {
			for range 1000 {
				commit()
			}
		}), "%d blocks", blocks)
	}
}

// BenchmarkWholeRequest also has the submission, the mapping, the completion and the reply.
func BenchmarkWholeRequest(b *testing.B) {
	for _, blocks := range commitSizes {
		b.Run(fmt.Sprintf("%dKiB", blocks*blockBytes/1024), func(b *testing.B) {
			commit := commitPath(b, blocks)
			b.ReportAllocs()
			for b.Loop() {
				commit()
			}
		})
	}
}

// BenchmarkCommit times observe, propose, validate and commit, for eight writes of
// 4 KiB that fill a queue. Its figure is the median of those rounds, so that being
// descheduled does not count. The allocations are those of the whole round.
func BenchmarkCommit(b *testing.B) {
	r := newNullRig(b)
	var jobs [8]job
	var plans [len(jobs)]*plan
	for i := range jobs {
		jobs[i] = r.submit(write(nvme.LBA(100*i), 8))
		plans[i] = r.planIn(jobs[i], driver.Slot(i))
	}
	var seen driver.Observation
	var latest [1 << 16]time.Duration
	b.ReportAllocs()
	for round := 0; b.Loop(); round++ {
		start := time.Now()
		for i, p := range plans {
			r.port.Observe(jobs[i].ID, &seen)
			p.Token = seen.Token
			r.port.Propose(&p.Proposal)
		}
		latest[round%len(latest)] = time.Since(start)

		check(b, r.Poll())
		if collectOK(b, r.Mediator) != len(jobs) {
			b.Fatal("a write did not end")
		}
		for i := range jobs {
			check(b, r.Submit(jobs[i].Request, r.port))
			r.port.Next()
			r.port.Next()
		}
	}
	rounds := latest[:min(b.N, len(latest))]
	slices.Sort(rounds)
	b.ReportMetric(float64(rounds[len(rounds)/2])/float64(len(jobs)), "ns/commit")
}
