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
	r := newRig(t, mediator.Config{})
	pending := r.submit(write(0, 1))
	drain[driver.Dispatch](r.port)
	capacity, before := r.hello.Capacity, r.outside()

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
		require.ErrorContains(t, r.Submit(q, r.port), c.message)
	}
	require.Equal(t, before, r.outside())
	require.Empty(t, drain[driver.Dispatch](r.port))
	r.requireNoResult()
	r.serve(r.submit(write(nvme.LBA(capacity)-8, 8)))
}

func TestSubmitDispatchesToTheOwnerAlone(t *testing.T) {
	r := newRig(t, mediator.Config{})
	other := r.Attach()
	r.submit(durable(write(100, 8)))
	require.Equal(t, []driver.Dispatch{
		{Request: 1, Op: driver.Write, LBA: 100, Blocks: 8, Durable: true, Deadline: r.clock.now + defaults.Deadline},
	}, drain[driver.Dispatch](r.port))
	require.Empty(t, drain[driver.Dispatch](other))
}

func TestUncollectedResultsPushBack(t *testing.T) {
	r := newRig(t, limited(mediator.Limits{MaxPending: 2}))
	first, third := r.submit(write(100, 8)), mediator.Request{ID: 3, Op: driver.Flush}
	r.submit(write(200, 8))
	require.ErrorIs(t, r.Submit(third, r.port), mediator.ErrFull)
	r.succeed(r.start(first))
	require.ErrorIs(t, r.Submit(third, r.port), mediator.ErrFull)
	r.requireEnd(first, mediator.OK, 8)
	require.NoError(t, r.Submit(third, r.port))
}

func TestARequestWithNoOwnerGoesToTheFallback(t *testing.T) {
	r := newRig(t, mediator.Config{})
	r.port.Detach()
	for _, gone := range []*mediator.Port{nil, r.port} {
		require.ErrorIs(t, r.Submit(mediator.Request{ID: 1, Op: driver.Flush}, gone), mediator.ErrNoDriver)
	}
	fallback := r.AttachFallback()
	r.serve(r.submit(write(100, 8)).via(fallback))
}
