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
	r := newRig(t, mediator.Config{})
	late, waiting := r.submit(write(100, 1)), r.submit(write(100, 2))
	copy(late.Buffer.Segments[0], "late")
	command := r.start(late)
	require.True(t, r.bus.Linger(command.ID(), model.Execution{}))

	require.NoError(t, r.pollAfter(defaults.CommandTimeout-1))
	r.refuse(r.plan(waiting), driver.Busy)
	require.NoError(t, r.pollAfter(1))

	// The write ran at the reset's last moment, and found its buffer still mapped.
	require.Equal(t, "late", string(r.media(100, 1)[:4]))
	require.Nil(t, r.bus.at(command.PRP1()))
	r.requireEnd(late, mediator.Failed, 0)
	require.Equal(t, commitlog.Record{Kind: commitlog.Dropped, Sequence: 3, Request: 1, Intent: 2}, r.log.records[2])
	r.serve(waiting)
	require.Len(t, r.bus.sent, 2, "the dropped command is not issued again")
}

func TestAResetEndsEveryOutstandingCommand(t *testing.T) {
	r := newRig(t, mediator.Config{})
	lost, long := r.submit(write(100, 8)), r.submit(write(200, 2*pieceBlocks))
	r.start(lost)
	r.succeed(r.start(long))
	require.NoError(t, r.pollAfter(defaults.CommandTimeout-1))
	r.start(long)
	require.NoError(t, r.pollAfter(1))
	r.requireEnd(lost, mediator.Failed, 0)
	r.requireEnd(long, mediator.Short, pieceBlocks)
}

func TestACompletionThatWaitedForASlowHostIsNoTimeout(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	command := r.start(j)
	r.clock.Sleep(defaults.Deadline)
	r.succeed(command)
	r.requireEnd(j, mediator.OK, 8)
}

func TestAFatalControllerIsResetAtTheNextTick(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	r.start(j)
	r.bus.Fail()
	require.NoError(t, r.pollAfter(defaults.TickInterval))
	r.requireEnd(j, mediator.Failed, 0)
	r.serve(r.submit(write(100, 8)))
}

func TestAFailedResetWithholdsTheBuffer(t *testing.T) {
	for cause, provoke := range map[string]func(*rig){
		"resetting the controller": func(r *rig) { r.clock.Sleep(defaults.CommandTimeout) },
		"and then":                 func(r *rig) { r.bus.Post(0, nvme.StatusSuccess) },
	} {
		r := newRig(t, mediator.Config{})
		running, waiting := r.submit(ask(driver.Read, 100, 8)), r.submit(write(200, 8))
		command, waitingPage := r.start(running), r.observe(waiting).Pages[0]
		r.bus.JamReset(true)
		provoke(r)
		require.Error(t, r.Poll())
		r.requireStopped(cause)
		r.requireResult(mediator.Result{Request: running.ID, Outcome: mediator.Failed, Withheld: true})
		r.requireEnd(waiting, mediator.NotStarted, 0)
		require.NotNil(t, r.bus.at(command.PRP1()))
		require.Nil(t, r.bus.at(waitingPage))

		require.Error(t, r.finish(command, nvme.StatusSuccess))
		r.requireNoResult()
		inDoubt, err := r.log.Recover()
		require.NoError(t, err)
		require.Len(t, inDoubt, 1, "a command that may still run is not logged as dropped")
	}
}

func TestAnIntentThatCannotBeLoggedHasNoEffect(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 24))
	r.log.failAt = commitlog.Intent
	r.requireReason(driver.Stopped, r.port.Propose(&r.plan(j).Proposal).Reason)
	r.requireStopped("writing the commit log")
	require.ErrorIs(t, r.Err(), errInjected)
	r.requireEnd(j, mediator.NotStarted, 0)
	require.Empty(t, r.bus.sent)
	require.Zero(t, nvme.PRPAt(r.bus.at(r.hello.ListPages[0][0]), 0))
}

func TestAnEndThatCannotBeLoggedIsNotAcknowledged(t *testing.T) {
	for _, kind := range []commitlog.Kind{commitlog.Outcome, commitlog.Dropped} {
		r := newRig(t, mediator.Config{})
		j := r.submit(write(100, 8))
		command := r.start(j)
		r.log.failAt = kind
		if kind == commitlog.Outcome {
			r.bus.Complete(command.ID())
		}
		require.ErrorIs(t, r.pollAfter(defaults.CommandTimeout), errInjected)
		r.requireStopped("writing the commit log")
		r.requireEnd(j, mediator.Failed, 0)
	}
}

func TestAFailedMapLeavesNothingBehind(t *testing.T) {
	r := newRig(t, mediator.Config{})
	request := write(100, 32)
	request.ID, request.Buffer.Segments = 1, scattered(request.Buffer.Segments[0])
	before := r.outside()
	for failing := range len(request.Buffer.Segments) {
		r.bus.failMap = failing + 1
		require.ErrorIs(t, r.Submit(request, r.port), errInjected)
		require.Equal(t, before, r.outside())
	}
	require.Empty(t, drain[driver.Dispatch](r.port))
	r.serve(r.submit(request))

	r.bus.failMap, r.bus.failUnmap = 2, true
	require.ErrorIs(t, r.Submit(request, r.port), mediator.ErrStopped)
	r.requireStopped("unmapping")
	r.requireNoResult()
}

func TestAFailedUnmapWithholdsTheBufferAndStops(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	r.bus.failUnmap = true
	require.ErrorIs(t, r.finish(r.start(j), nvme.StatusSuccess), errInjected)
	r.requireStopped("unmapping the buffer of request 1")
	r.requireResult(mediator.Result{Request: j.ID, Outcome: mediator.OK, Done: 8, Withheld: true})
}

func TestNoTokenComesFromAFailingRandomSource(t *testing.T) {
	for _, random := range []io.Reader{iotest.ErrReader(errInjected), bytes.NewReader(make([]byte, 15))} {
		r := newRig(t, mediator.Config{Random: random})
		j := r.submit(write(100, 8))
		r.requireReason(driver.Stopped, j.tryObserve())
		r.requireStopped("drawing a token")
		r.requireEnd(j, mediator.NotStarted, 0)
	}
}
