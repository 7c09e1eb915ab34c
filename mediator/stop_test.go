package mediator_test

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestATimeoutFreesNothingUntilTheResetIsOver(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	late, waiting := m.submit(write(100, 1)), m.submit(write(100, 2))
	copy(late.Buffer.Segments[0], "late")
	command := m.start(late)
	require.True(t, m.bus.Linger(command.ID(), model.Execution{}))

	require.NoError(t, m.pollAfter(defaults.CommandTimeout-1))
	m.refuse(m.draft(waiting), driver.Busy)
	require.NoError(t, m.pollAfter(1))

	// The write ran at the reset's last moment, and found its buffer still mapped.
	require.Equal(t, "late", string(m.media(100, 1)[:4]))
	require.Nil(t, m.bus.at(command.PRP1()))
	m.requireEnd(late, mediator.Failed, 0)
	require.Equal(t, commitlog.Record{Kind: commitlog.Dropped, Sequence: 3, Request: 1, Intent: 2}, m.log.records[2])
	m.serve(waiting)
	require.Len(t, m.bus.sent, 2, "the dropped command is not issued again")
}

func TestAResetEndsEveryOutstandingCommand(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	lost, long := m.submit(write(100, 8)), m.submit(write(200, 2*pieceBlocks))
	m.start(lost)
	m.succeed(m.start(long))
	require.NoError(t, m.pollAfter(defaults.CommandTimeout-1))
	m.start(long)
	require.NoError(t, m.pollAfter(1))
	m.requireEnd(lost, mediator.Failed, 0)
	m.requireEnd(long, mediator.Short, pieceBlocks)
}

func TestACompletionThatWaitedForASlowHostIsNoTimeout(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	command := m.start(req)
	m.clock.Sleep(defaults.Deadline)
	m.succeed(command)
	m.requireEnd(req, mediator.OK, 8)
}

func TestAFatalControllerIsResetAtTheNextTick(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	m.start(req)
	m.bus.Fail()
	require.NoError(t, m.pollAfter(defaults.TickInterval))
	m.requireEnd(req, mediator.Failed, 0)
	m.serve(m.submit(write(100, 8)))
}

func TestAFailedResetWithholdsTheBuffer(t *testing.T) {
	for cause, trigger := range map[string]func(*testMediator){
		"resetting the controller": func(m *testMediator) { m.clock.Sleep(defaults.CommandTimeout) },
		"and then":                 func(m *testMediator) { m.bus.Post(0, nvme.StatusSuccess) },
	} {
		m := newMediator(t, mediator.Config{})
		running, waiting := m.submit(newRequest(driver.Read, 100, 8)), m.submit(write(200, 8))
		command, waitingPage := m.start(running), m.observe(waiting).Pages[0]
		m.bus.JamReset(true)
		trigger(m)
		require.Error(t, m.Poll())
		m.requireStopped(cause)
		m.requireResult(mediator.Result{Request: running.ID, Outcome: mediator.Failed, Withheld: true})
		m.requireEnd(waiting, mediator.NotStarted, 0)
		require.NotNil(t, m.bus.at(command.PRP1()))
		require.Nil(t, m.bus.at(waitingPage))

		require.Error(t, m.finish(command, nvme.StatusSuccess))
		m.requireNoResult()
		inDoubt, err := m.log.Recover()
		require.NoError(t, err)
		require.Len(t, inDoubt, 1, "a command that may still run is not logged as dropped")
	}
}

func TestAnIntentThatCannotBeLoggedHasNoEffect(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 24))
	m.log.failAt = commitlog.Intent
	m.requireReason(driver.Stopped, m.port.Propose(&m.draft(req).Proposal).Reason)
	m.requireStopped("writing the commit log")
	require.ErrorIs(t, m.Err(), errInjected)
	m.requireEnd(req, mediator.NotStarted, 0)
	require.Empty(t, m.bus.sent)
	require.Zero(t, nvme.PRPAt(m.bus.at(m.hello.ListPages[0][0]), 0))
}

func TestAnEndThatCannotBeLoggedIsNotAcknowledged(t *testing.T) {
	for _, kind := range []commitlog.Kind{commitlog.Outcome, commitlog.Dropped} {
		m := newMediator(t, mediator.Config{})
		req := m.submit(write(100, 8))
		command := m.start(req)
		m.log.failAt = kind
		if kind == commitlog.Outcome {
			m.bus.Complete(command.ID())
		}
		require.ErrorIs(t, m.pollAfter(defaults.CommandTimeout), errInjected)
		m.requireStopped("writing the commit log")
		m.requireEnd(req, mediator.Failed, 0)
	}
}

func TestAFailedMapLeavesNothingBehind(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	request := write(100, 32)
	request.ID, request.Buffer.Segments = 1, scattered(request.Buffer.Segments[0])
	before := m.effects()
	for failing := range len(request.Buffer.Segments) {
		m.bus.failMap = failing + 1
		require.ErrorIs(t, m.Submit(request, m.port), errInjected)
		require.Equal(t, before, m.effects())
	}
	require.Empty(t, drain[driver.Dispatch](m.port))
	m.serve(m.submit(request))

	m.bus.failMap, m.bus.failUnmap = 2, true
	require.ErrorIs(t, m.Submit(request, m.port), mediator.ErrStopped)
	m.requireStopped("unmapping")
	m.requireNoResult()
}

func TestAFailedUnmapWithholdsTheBufferAndStops(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	m.bus.failUnmap = true
	require.ErrorIs(t, m.finish(m.start(req), nvme.StatusSuccess), errInjected)
	m.requireStopped("unmapping the buffer of request 1")
	m.requireResult(mediator.Result{Request: req.ID, Outcome: mediator.OK, Done: 8, Withheld: true})
}

func TestNoTokenComesFromAFailingRandomSource(t *testing.T) {
	for _, random := range []io.Reader{iotest.ErrReader(errInjected), bytes.NewReader(make([]byte, 15))} {
		m := newMediator(t, mediator.Config{Random: random})
		req := m.submit(write(100, 8))
		m.requireReason(driver.Stopped, req.tryObserve())
		m.requireStopped("drawing a token")
		m.requireEnd(req, mediator.NotStarted, 0)
	}
}
