package mediator_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

const (
	stressDrivers           = 4
	stressClients           = 6
	stressRequestsPerClient = 200
	// Requests of three page-sized blocks need a PRP list, and most pairs of them overlap.
	stressBlocks   = 3
	stressCapacity = 9
)

// stress runs drivers, clients and pollers as goroutines over one mediator.
// It is also that mediator's clock and log.
type stress struct {
	commitlog.Memory
	t       *testing.T
	m       *mediator.Mediator
	bus     *spyBus
	ports   [stressDrivers]atomic.Pointer[mediator.Port]
	clients [stressClients]stressClient
	over    atomic.Bool
	events  atomic.Int64
	reasons [driver.Stopped + 1]atomic.Int64

	// Only the commit lock guards these.
	now         time.Duration
	random      *rand.Rand
	outstanding []nvme.CommandID
	deepest     int
}

type stressClient struct {
	buffer  []byte
	request mediator.Request
	results chan mediator.Result
	history []porcupine.Operation
}

func TestRacingDriversLeaveRightCommandsAndALinearizableHistory(t *testing.T) {
	s := newStress(t)
	var clients, others sync.WaitGroup
	for i := range stressDrivers {
		others.Go(func() { s.runDriver(i, &others) })
	}
	others.Go(s.runPoller)
	others.Go(s.runPoller)
	for i := range stressClients {
		clients.Go(func() { s.runClient(i) })
	}
	clients.Wait()
	s.over.Store(true)
	others.Wait()

	var history []porcupine.Operation
	for i := range s.clients {
		history = append(history, s.clients[i].history...)
	}
	require.Len(t, history, stressClients*stressRequestsPerClient)
	require.Len(t, s.bus.sent, len(history))
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(blockDevice, history, time.Minute))

	require.Greater(t, s.deepest, 1, "commands overlapped in the device")
	for _, reason := range []driver.Reason{driver.Stale, driver.Mismatch} {
		t.Logf("%v: %d", reason, s.reasons[reason].Load())
		require.Positive(t, s.reasons[reason].Load(), "the race never led to %v", reason)
	}
}

func newStress(t *testing.T) *stress {
	s := &stress{t: t, random: rand.New(rand.NewPCG(1, 2))}
	s.bus = newSpyBus(t, model.Config{BlockBytes: device.PageBytes, Capacity: stressCapacity, Manual: true, Scatter: 1})
	s.bus.atDoorbell = s.checkDoorbell
	var err error
	s.m, err = mediator.Open(mediator.Config{Bus: s.bus, Clock: s, Log: s, Limits: mediator.Limits{
		Depth: 3, ObservationBudget: math.MaxInt, ProposalBudget: math.MaxInt, MessageBudget: math.MaxInt,
		// However the goroutines are scheduled, no time limit is reached.
		Deadline: time.Hour, CommandTimeout: time.Hour, TickInterval: 100,
	}})
	require.NoError(t, err)
	s.ports[0].Store(s.m.AttachFallback())
	for i := 1; i < stressDrivers; i++ {
		s.ports[i].Store(s.m.Attach())
	}
	for i := range s.clients {
		s.clients[i] = stressClient{buffer: device.NewPages(stressBlocks), results: make(chan mediator.Result, 1)}
	}
	return s
}

// Now also moves the device on, since the model must run under the commit lock too.
func (s *stress) Now() time.Duration {
	if i := s.random.IntN(16); i < len(s.outstanding) && !s.bus.Execute(s.outstanding[i], model.Execution{}) {
		s.bus.Complete(s.outstanding[i])
		s.outstanding = slices.Delete(s.outstanding, i, i+1)
	}
	s.now++
	return s.now
}

func (s *stress) Sleep(d time.Duration) { s.now += d }

// Append yields between validate and the doorbell, so that even on one core the others get in there.
func (s *stress) Append(record *commitlog.Record) error {
	runtime.Gosched()
	return s.Memory.Append(record)
}

// checkDoorbell finds the client by the memory that a command names, and compares every bit.
func (s *stress) checkDoorbell(got nvme.Command) {
	s.outstanding = append(s.outstanding, got.ID())
	s.deepest = max(s.deepest, len(s.outstanding))
	first := s.bus.at(got.PRP1())
	for i := range s.clients {
		if c := &s.clients[i]; first != nil && &first[0] == &c.buffer[0] {
			want := draft{}
			want.Command.SetID(got.ID())
			want.Command.SetOpcode(opcodeOf[c.request.Op])
			want.Command.SetNamespace(1)
			want.Command.SetLBA(c.request.LBA)
			want.Command.SetBlocks(stressBlocks)
			want.Command.SetPRP1(got.PRP1())
			want.setLaterPages([]nvme.IOVA{got.PRP1() + nvme.PageBytes, got.PRP1() + 2*nvme.PageBytes}, []nvme.IOVA{got.PRP2()})
			s.failUnless(got == want.Command, "the device got %x, not %x", got, want.Command)
			s.failUnless(bytes.HasPrefix(s.bus.at(got.PRP2()), want.Side), "the device got a wrong PRP list")
			return
		}
	}
	s.failUnless(false, "the device got %x, which names no client's buffer", got)
}

func (s *stress) failUnless(holds bool, format string, args ...any) {
	if !holds && !s.over.Swap(true) {
		s.t.Errorf(format, args...)
	}
}

// runDriver steps one driver. Every second driver has its proposals changed by another
// goroutine, and the last one is replaced again and again.
func (s *stress) runDriver(index int, group *sync.WaitGroup) {
	d := &racingDriver{Driver: reference.New(), stress: s}
	if index%2 == 1 {
		group.Go(func() {
			for turn := 0; !s.over.Load(); turn++ {
				d.corruptBriefly(turn)
			}
		})
	}
	port := &s.ports[index]
	host := mediator.NewHost(port.Load(), d)
	for step := 1; !s.over.Load(); step++ {
		if index == stressDrivers-1 && step%64 == 0 {
			port.Store(port.Load().Replace())
			d.Driver = reference.New()
			host = mediator.NewHost(port.Load(), d)
		}
		_, err := host.Step()
		s.failUnless(err == nil, "driver %d: %v", index, err)
		runtime.Gosched()
	}
}

// racingDriver is an honest driver whose proposals pass through memory that another goroutine can reach.
type racingDriver struct {
	driver.Driver
	driver.Sender
	stress   *stress
	proposal driver.Proposal
	side     [(stressBlocks - 1) * nvme.PRPBytes]byte
}

func (r *racingDriver) Handle(event driver.Event, out driver.Sender) {
	if verdict, ok := event.(*driver.Verdict); ok {
		r.stress.reasons[verdict.Reason].Add(1)
	}
	r.Sender = out
	r.Driver.Handle(event, r)
}

func (r *racingDriver) Propose(p *driver.Proposal) {
	r.proposal = *p
	r.proposal.Side = append(r.side[:0], p.Side...)
	r.Sender.Propose(&r.proposal)
}

// corruptBriefly changes the LBA or a PRP entry, and changes it back. That race is the
// driver's own, so it is hidden from the detector, which is left to find the mediator's.
//
//go:norace
//go:noinline
func (r *racingDriver) corruptBriefly(turn int) {
	target := &r.proposal.Command[40]
	if turn%2 == 1 {
		target = &r.side[2]
	}
	for range 2 {
		*target ^= 1
		runtime.Gosched()
	}
}

func (s *stress) runPoller() {
	for !s.over.Load() {
		err := s.m.Poll()
		s.failUnless(err == nil, "poll: %v", err)
		if result, ok := s.m.Collect(); ok {
			s.clients[result.Request%stressClients].results <- result
		}
		runtime.Gosched()
	}
}

func (s *stress) runClient(index int) {
	c, random := &s.clients[index], rand.New(rand.NewPCG(3, uint64(index)))
	for n := 1; n <= stressRequestsPerClient && !s.over.Load(); n++ {
		id := driver.RequestID(n*stressClients + index)
		c.request = mediator.Request{
			ID: id, Op: driver.Read + driver.Op(random.IntN(2)),
			LBA: nvme.LBA(random.IntN(stressCapacity - stressBlocks + 1)), Blocks: stressBlocks,
			Buffer: mediator.Buffer{Segments: [][]byte{c.buffer}},
		}
		access := blockAccess{op: c.request.Op, lba: c.request.LBA}
		for block := range stressBlocks {
			binary.LittleEndian.PutUint64(c.buffer[block*device.PageBytes:], uint64(id)*stressBlocks+uint64(block))
		}
		called := s.events.Add(1)
		err := s.m.Submit(c.request, s.ports[random.IntN(stressDrivers)].Load())
		s.failUnless(err == nil, "submit: %v", err)
		select {
		case result := <-c.results:
			s.failUnless(result == mediator.Result{Request: id, Outcome: mediator.OK, Done: stressBlocks}, "request %d: %+v", id, result)
		case <-time.After(10 * time.Second):
			s.failUnless(false, "request %d never ended", id)
			return
		}
		for block := range stressBlocks {
			access.values[block] = binary.LittleEndian.Uint64(c.buffer[block*device.PageBytes:])
		}
		c.history = append(c.history, porcupine.Operation{ClientId: index, Input: access, Call: called, Return: s.events.Add(1)})
	}
}

// blockAccess is a read or a write, with the first word of each block that it moved.
type blockAccess struct {
	op     driver.Op
	lba    nvme.LBA
	values [stressBlocks]uint64
}

// blockDevice is not split by block, since a request of one command is atomic as a whole.
var blockDevice = porcupine.Model{
	Init: func() any { return [stressCapacity]uint64{} },
	Step: func(state, input, _ any) (bool, any) {
		blocks, access := state.([stressCapacity]uint64), input.(blockAccess)
		if access.op == driver.Write {
			copy(blocks[access.lba:], access.values[:])
		}
		return [stressBlocks]uint64(blocks[access.lba:]) == access.values, blocks
	},
}

func TestTheLinearizabilityCheckRefusesBadHistories(t *testing.T) {
	accepts := func(readCall int64, values ...uint64) bool {
		return porcupine.CheckOperations(blockDevice, []porcupine.Operation{
			{Input: blockAccess{driver.Write, 0, [stressBlocks]uint64{1, 2, 3}}, Call: 1, Return: 3},
			{Input: blockAccess{driver.Read, 1, [stressBlocks]uint64(values)}, Call: readCall, Return: 5},
		})
	}
	const during, after = 2, 4
	require.True(t, accepts(after, 2, 3, 0))
	require.True(t, accepts(during, 0, 0, 0))
	require.False(t, accepts(after, 0, 0, 0), "a lost write")
	require.False(t, accepts(during, 2, 0, 0), "a torn write")
	require.False(t, accepts(after, 1, 2, 3), "a misdirected write")
}
