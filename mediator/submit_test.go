package mediator_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestSubmitRefusesWhatIsNoRequest(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	pending := m.submit(write(0, 1))
	drain[driver.Dispatch](m.port)
	capacity, before := m.hello.Capacity, m.effects()

	type request = mediator.Request
	for _, c := range []struct {
		message string
		spoil   func(*request)
	}{
		{"zero or in use", func(q *request) { q.ID = 0 }},
		{"zero or in use", func(q *request) { q.ID = pending.ID }},
		{"operation 0 is unknown", func(q *request) { q.Op = 0 }},
		{"operation 6 is unknown", func(q *request) { q.Op = driver.Discard + 1 }},
		{"read cannot be durable", func(q *request) { q.Op, q.Durable = driver.Read, true }},
		{"discard takes no buffer", func(q *request) { q.Op = driver.Discard }},
		{"flush takes no range", func(q *request) { q.Op, q.Buffer.Segments = driver.Flush, nil }},
		{"not a range", func(q *request) { q.Blocks = 0 }},
		{"not a range", func(q *request) { q.Blocks = math.MaxUint64 }},
		{"not a range", func(q *request) { q.LBA = nvme.LBA(capacity) - 7 }},
		{"not a range", func(q *request) { q.LBA = math.MaxUint64 - 3 }},
		{"offset -4", func(q *request) { q.Buffer.OffsetBytes = -4 }},
		{"offset 2", func(q *request) { q.Buffer.OffsetBytes = 2 }},
		{"offset 4096", func(q *request) { q.Buffer.OffsetBytes = device.PageBytes }},
		{"too small", func(q *request) { q.Buffer.OffsetBytes = 4 }},
		{"too small", func(q *request) { q.Buffer.Segments = nil }},
		{"segment 0", func(q *request) { q.Buffer.Segments[0] = device.NewPages(2)[8:][:device.PageBytes] }},
		{"segment 1", func(q *request) { q.Buffer.Segments = append(q.Buffer.Segments, nil) }},
	} {
		q := write(100, 8)
		q.ID = 2
		c.spoil(&q)
		require.ErrorContains(t, m.Submit(q, m.port), c.message)
	}
	require.Equal(t, before, m.effects())
	require.Empty(t, drain[driver.Dispatch](m.port))
	m.requireNoResult()
	m.serve(m.submit(write(nvme.LBA(capacity)-8, 8)))
}

func TestSubmitDispatchesToTheOwnerAlone(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	other := m.Attach()
	m.submit(durable(write(100, 8)))
	require.Equal(t, []driver.Dispatch{
		{Request: 1, Op: driver.Write, LBA: 100, Blocks: 8, Durable: true, Deadline: m.clock.now + defaults.Deadline},
	}, drain[driver.Dispatch](m.port))
	require.Empty(t, drain[driver.Dispatch](other))
}

func TestUncollectedResultsPushBack(t *testing.T) {
	m := newMediator(t, withLimits(mediator.Limits{MaxPending: 2}))
	first, third := m.submit(write(100, 8)), mediator.Request{ID: 3, Op: driver.Flush}
	m.submit(write(200, 8))
	require.ErrorIs(t, m.Submit(third, m.port), mediator.ErrFull)
	m.succeed(m.start(first))
	require.ErrorIs(t, m.Submit(third, m.port), mediator.ErrFull)
	m.requireEnd(first, mediator.OK, 8)
	require.NoError(t, m.Submit(third, m.port))
}

func TestARequestWithNoOwnerGoesToTheFallback(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	m.port.Detach()
	for _, gone := range []*mediator.Port{nil, m.port} {
		require.ErrorIs(t, m.Submit(mediator.Request{ID: 1, Op: driver.Flush}, gone), mediator.ErrNoDriver)
	}
	fallback := m.AttachFallback()
	m.serve(m.submit(write(100, 8)).via(fallback))
}
