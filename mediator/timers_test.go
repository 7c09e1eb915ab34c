package mediator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
)

func TestACommandsTimeoutStartsAtTheDoorbell(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(0, 8))
	m.log.afterAppend = func() { m.clock.Sleep(2 * defaults.CommandTimeout) }
	m.start(req)
	m.log.afterAppend = nil
	require.NoError(t, m.pollAfter(defaults.CommandTimeout-time.Nanosecond))
	m.requireNoResult()
	require.NoError(t, m.pollAfter(time.Nanosecond))
	m.requireEnd(req, mediator.Failed, 0)
}

func TestACommandThatCompletesWhileTheHostIsHeldUpIsNotLate(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(0, 8))
	command := m.start(req)
	m.clock.beforeNow = func() {
		m.clock.beforeNow = nil
		require.True(t, m.bus.Execute(command.ID(), model.Execution{}) && m.bus.Complete(command.ID()))
		m.clock.Sleep(defaults.CommandTimeout)
	}
	require.NoError(t, m.Poll())
	m.requireEnd(req, mediator.OK, 8)
}
