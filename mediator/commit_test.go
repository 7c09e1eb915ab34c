package mediator_test

import (
	"fmt"
	"testing"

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

// commitPath returns a function that takes one write from Submit to Collect, with
// tokens from crypto/rand and the log in memory. The command is encoded beforehand.
func commitPath(t testing.TB, blocks nvme.Blocks) func() {
	bus := &nullBus{spyBus: newSpyBus(t, model.Config{})}
	m, err := mediator.Open(mediator.Config{Bus: bus, Clock: new(fakeClock)})
	require.NoError(t, err)
	bus.live = true
	r := &rig{t: t, Mediator: m, port: m.Attach()}
	hello, _ := r.port.Next()
	r.hello = *hello.(*driver.Hello)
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

func BenchmarkCommit(b *testing.B) {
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
