package mediator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
)

func TestACommandsTimeoutStartsAtTheDoorbell(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(0, 8))
	r.log.afterAppend = func() { r.clock.Sleep(2 * defaults.CommandTimeout) }
	r.start(j)
	r.log.afterAppend = nil
	require.NoError(t, r.pollAfter(defaults.CommandTimeout-time.Nanosecond))
	r.requireNoResult()
	require.NoError(t, r.pollAfter(time.Nanosecond))
	r.requireEnd(j, mediator.Failed, 0)
}

func TestACommandThatCompletesWhileTheHostIsHeldUpIsNotLate(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(0, 8))
	command := r.start(j)
	r.clock.beforeNow = func() {
		r.clock.beforeNow = nil
		require.True(t, r.bus.Execute(command.ID(), model.Execution{}) && r.bus.Complete(command.ID()))
		r.clock.Sleep(defaults.CommandTimeout)
	}
	require.NoError(t, r.Poll())
	r.requireEnd(j, mediator.OK, 8)
}
