package mediator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// batchLog is a spyLog that takes batches.
type batchLog struct {
	*spyLog
	staged int
	// flushed has the size of each batch.
	flushed []int
	atFlush func() error
}

func (l *batchLog) Stage(record *commitlog.Record) error {
	l.staged++
	return l.spyLog.Append(record)
}

func (l *batchLog) Flush() error {
	l.flushed, l.staged = append(l.flushed, l.staged), 0
	if l.atFlush == nil {
		return nil
	}
	return l.atFlush()
}

func newBatchingMediator(t *testing.T, config mediator.Config) (*testMediator, *batchLog) {
	m := &testMediator{t: t, bus: newSpyBus(t, model.Config{MaxTransferPages: 4, Manual: true, Scatter: 1}), clock: new(fakeClock), log: new(spyLog)}
	log := &batchLog{spyLog: m.log}
	config.Bus, config.Clock, config.Log = m.bus, m.clock, log
	m.openAndAttach(config)
	return m, log
}

// threeWrites have PRP lists, and do not overlap.
func (m *testMediator) threeWrites() (writes []submission, drafts []*draft) {
	for i := range 3 {
		writes = append(writes, m.submit(write(nvme.LBA(100*i), 24)))
		drafts = append(drafts, m.draftIn(writes[i], driver.Slot(i)))
	}
	return writes, drafts
}

func (m *testMediator) proposeBatch(drafts ...*draft) (reasons []string) {
	var proposals []driver.Proposal
	for _, d := range drafts {
		proposals = append(proposals, d.Proposal)
	}
	for i, verdict := range m.port.ProposeBatch(proposals, nil) {
		require.Equal(m.t, drafts[i].Token, verdict.Token)
		reasons = append(reasons, verdict.Reason.String())
	}
	return reasons
}

func TestABatchHasOneFlushAndThenOneDoorbell(t *testing.T) {
	m, log := newBatchingMediator(t, mediator.Config{})
	writes, drafts := m.threeWrites()
	log.atFlush = func() error {
		require.Zero(t, m.bus.doorbells)
		m.clock.Sleep(time.Hour) // which must not count towards a timeout
		return nil
	}
	require.Equal(t, []string{"accepted", "accepted", "accepted"}, m.proposeBatch(drafts...))
	require.Equal(t, []int{3}, log.flushed)
	require.Equal(t, 1, m.bus.doorbells)
	for i, sent := range m.bus.sent {
		require.Equal(t, [64]byte(sent), m.log.records[1+i].Command)
		require.Equal(t, drafts[i].Side, m.bus.at(sent.PRP2())[:len(drafts[i].Side)])
	}
	require.NoError(t, m.pollAfter(defaults.CommandTimeout-1))
	require.Zero(t, m.Counters().Resets)

	mapped := len(m.bus.mapped)
	log.atFlush = func() error {
		require.Len(t, m.bus.mapped, mapped, "a request ended before its outcome was stored")
		return nil
	}
	for _, i := range []int{2, 0, 1} {
		m.bus.Complete(m.bus.sent[i].ID())
	}
	require.NoError(t, m.Poll())
	require.Equal(t, []int{3, 3}, log.flushed)
	for n, i := range []int{2, 0, 1} {
		m.requireEnd(writes[i], mediator.OK, 24)
		require.Equal(t, m.log.records[1+i].Sequence, m.log.records[4+n].Intent)
	}
	require.Equal(t, mediator.Counters{Commits: 3, Batches: 1, Rejections: map[driver.Reason]uint64{}}, m.Counters())
}

func TestEachProposalOfABatchMeetsTheStateThatTheEarlierOnesLeave(t *testing.T) {
	m, log := newBatchingMediator(t, mediator.Config{})
	first := m.draftIn(m.submit(write(0, 8)), 0)
	sameSlot := m.draftIn(m.submit(write(100, 8)), 0)
	sameRange := m.draftIn(m.submit(write(4, 8)), 1)
	wrong := m.draftIn(m.submit(write(200, 8)), 2).at(300)
	last := m.draftIn(m.submit(write(300, 8)), 2)
	require.Equal(t, []string{"accepted", "stale", "stale", "replayed", "mismatch", "accepted"}, m.proposeBatch(first, sameSlot, sameRange, first, wrong, last))
	require.Len(t, m.bus.sent, 2)
	require.Equal(t, map[driver.Reason]uint64{driver.Stale: 2, driver.Replayed: 1, driver.Mismatch: 1}, m.Counters().Rejections)

	before := m.effects()
	require.Equal(t, []string{"replayed"}, m.proposeBatch(first))
	require.Empty(t, m.proposeBatch())
	require.Equal(t, before, m.effects())
	require.Equal(t, []int{2}, log.flushed)
}

func TestNothingOfABatchIsSentIfItsFlushFails(t *testing.T) {
	m, log := newBatchingMediator(t, mediator.Config{})
	writes, drafts := m.threeWrites()
	log.atFlush = func() error { return errInjected }
	require.Equal(t, []string{"stopped", "mismatch", "stopped"}, m.proposeBatch(drafts[0], drafts[1].at(7), drafts[2]))
	require.Empty(t, m.bus.sent)
	for _, w := range writes {
		m.requireEnd(w, mediator.NotStarted, 0)
	}
	m.requireStopped("injected")
}

func TestNoReplyIsOKIfTheFlushOfItsOutcomeFails(t *testing.T) {
	m, log := newBatchingMediator(t, mediator.Config{})
	writes, drafts := m.threeWrites()
	m.proposeBatch(drafts...)
	for _, sent := range m.bus.sent {
		m.bus.Complete(sent.ID())
	}
	log.atFlush = func() error { return errInjected }
	require.ErrorIs(t, m.Poll(), errInjected)
	for _, w := range writes {
		m.requireEnd(w, mediator.Failed, 0)
	}
}

func TestAPollTrustsNoCompletionAfterABadOne(t *testing.T) {
	for name, spoil := range map[string]func(*testMediator){
		"which is not outstanding": func(m *testMediator) { m.bus.Post(0x777, nvme.StatusSuccess) },
		"lists no single outcome": func(m *testMediator) {
			m.bus.Execute(m.bus.sent[1].ID(), model.Execution{Status: 0x7c0})
			m.bus.Complete(m.bus.sent[1].ID())
		},
	} {
		m, _ := newBatchingMediator(t, mediator.Config{})
		writes, drafts := m.threeWrites()
		m.proposeBatch(drafts...)
		m.bus.Complete(m.bus.sent[0].ID())
		spoil(m)
		m.bus.Complete(m.bus.sent[2].ID())
		require.ErrorContains(t, m.Poll(), name)
		m.requireEnd(writes[0], mediator.OK, 24)
		m.requireEnd(writes[1], mediator.Failed, 0)
		m.requireEnd(writes[2], mediator.Failed, 0)
		open, err := m.log.Recover()
		require.NoError(t, err)
		require.Empty(t, open)
	}
}

func TestAHostBatchesAStepsProposals(t *testing.T) {
	m, log := newBatchingMediator(t, mediator.Config{})
	port := m.Attach()
	for i := range defaults.Depth {
		m.submitTo(port, write(nvme.LBA(100*i), 24))
	}
	require.NoError(t, settle(t, mediator.NewHost(port, reference.New())))
	require.Len(t, m.bus.sent, defaults.Depth)
	require.Equal(t, 1, m.bus.doorbells)
	require.Equal(t, []int{defaults.Depth}, log.flushed)
}

func TestAHostKeepsTheOrderOfOneRequestsMessages(t *testing.T) {
	m, _ := newBatchingMediator(t, mediator.Config{})
	writes, drafts := m.threeWrites()
	var got []string
	host := mediator.NewHost(m.port, driverFunc(func(event driver.Event, out driver.Sender) {
		switch e := event.(type) {
		case *driver.Dispatch:
			if e.Request == writes[0].ID {
				out.Propose(&drafts[0].Proposal)
				clear(drafts[0].Side) // the Host has its own copy
				out.Observe(writes[0].ID)
				out.Observe(writes[1].ID)
				out.Propose(&drafts[1].Proposal)
				out.Propose(&drafts[2].Proposal)
				out.Propose(nil)
			}
		case *driver.Observation:
			got = append(got, fmt.Sprint(e.Request, " in flight: ", e.InFlight))
		case *driver.Verdict:
			got = append(got, fmt.Sprint(e.Request, " ", e.Reason))
		}
	}))
	require.NoError(t, settle(t, host))
	require.Equal(t, []string{"1 accepted", "1 in flight: true", "2 in flight: false", "2 superseded", "3 accepted", "0 forged"}, got)
}

func TestWhatADriverProposedBeforeItPanickedIsSent(t *testing.T) {
	m, _ := newBatchingMediator(t, mediator.Config{})
	_, drafts := m.threeWrites()
	require.ErrorContains(t, settle(t, mediator.NewHost(m.port, driverFunc(func(_ driver.Event, out driver.Sender) {
		out.Propose(&drafts[0].Proposal)
		panic("oops")
	}))), "oops")
	require.Len(t, m.bus.sent, 1)
}
