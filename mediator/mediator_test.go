package mediator_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestOpenRefusesABadConfiguration(t *testing.T) {
	bus := newSpyBus(t, model.Config{})
	for message, config := range map[string]mediator.Config{
		"Bus is nil":     {},
		"negative":       {Bus: bus, Limits: mediator.Limits{MaxPending: -1}},
		"over a year":    {Bus: bus, Limits: mediator.Limits{Deadline: math.MaxInt64}},
		"depth 65":       {Bus: bus, Limits: mediator.Limits{Depth: driver.MaxSlots + 1}},
		"no namespace 2": {Bus: bus, Namespace: 2},
		"commit log":     {Bus: bus, Log: &spyLog{failAt: commitlog.Start}},
	} {
		_, err := mediator.Open(config)
		require.ErrorContains(t, err, message)
		require.Empty(t, bus.mapped, message)
	}
}

func TestTheControllersQueuesLowerTheDepth(t *testing.T) {
	r := newRigOn(t, model.Config{QueueEntries: 4}, mediator.Config{})
	require.Equal(t, 3, r.Geometry().Depth)
	require.Len(t, r.hello.ListPages, 3)
	require.Equal(t, 3, r.observe(r.submit(write(0, 1))).FreeSlots.Len())
}

func TestCloseEndsEveryRequestAndTakesBackAllMemory(t *testing.T) {
	r := newRig(t, mediator.Config{})
	running, waiting := r.submit(write(100, 8)), r.submit(write(200, 8))
	r.start(running)
	require.NoError(t, r.Close())
	require.NoError(t, r.Close())
	r.requireStopped("closed")
	require.False(t, r.bus.isReady())
	require.Empty(t, r.bus.mapped)
	r.requireEnd(running, mediator.Failed, 0)
	r.requireEnd(waiting, mediator.NotStarted, 0)

	r.open(mediator.Config{})
	require.Empty(t, r.InDoubt())
}

func TestCloseKeepsMemoryMappedWhileTheControllerRuns(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	r.start(j)
	mappings := len(r.bus.mapped)
	r.bus.JamReset(true)
	require.ErrorContains(t, r.Close(), "reset failed")
	require.Len(t, r.bus.mapped, mappings)
	r.requireResult(mediator.Result{Request: j.ID, Outcome: mediator.Failed, Withheld: true})

	r.bus.JamReset(false)
	require.NoError(t, r.Close())
	require.Len(t, r.bus.mapped, 1, "only the withheld buffer")
}

// recoveringLog calls back as recovery begins.
type recoveringLog struct {
	commitlog.Log
	begins func()
}

func (l recoveringLog) Recover() ([]commitlog.Record, error) {
	l.begins()
	return l.Log.Recover()
}

func TestRecoveryResetsBeforeItReadsTheLog(t *testing.T) {
	r := newRig(t, mediator.Config{})
	command := r.start(r.submit(write(100, 8)))
	couldRun := true
	watched := recoveringLog{r.log, func() { couldRun = r.bus.Execute(command.ID(), model.Execution{}) }}
	_, err := mediator.Open(mediator.Config{Bus: r.bus, Clock: r.clock, Log: watched})
	require.NoError(t, err)
	require.False(t, couldRun)
}

func TestRecoveryReportsWhatIsInDoubtAndHonoursNoOldToken(t *testing.T) {
	r := newRig(t, mediator.Config{})
	r.serve(r.submit(write(0, 8)))
	command := r.start(r.submit(write(100, 8)))
	j := r.submit(ask(driver.Flush, 0, 0))
	old, oldPort := r.plan(j), r.port

	r.open(mediator.Config{})
	require.Equal(t, []commitlog.Record{{Kind: commitlog.Intent, Sequence: 4, Request: 2, Command: command}}, r.InDoubt())
	require.ErrorIs(t, r.Submit(j.Request, oldPort), mediator.ErrNoDriver)
	require.NoError(t, r.Submit(j.Request, r.port))
	r.observe(j.via(r.port))
	r.refuse(old.via(r.port), driver.Forged)
	require.NoError(t, r.pollAfter(defaults.Deadline))
	require.Len(t, r.bus.sent, 2, "nothing is issued again")
}

func TestAFailedOpenLeavesWhatIsInDoubtForTheNext(t *testing.T) {
	r := newRig(t, mediator.Config{})
	ownMappings := len(r.bus.mapped)
	r.start(r.submit(write(100, 8)))
	mappings := len(r.bus.mapped)
	for failing := range ownMappings {
		r.bus.failMap = failing + 1
		_, err := mediator.Open(mediator.Config{Bus: r.bus, Clock: r.clock, Log: r.log})
		require.ErrorIs(t, err, errInjected)
		require.Len(t, r.bus.mapped, mappings)
	}
	r.open(mediator.Config{})
	require.Len(t, r.InDoubt(), 1)
}
