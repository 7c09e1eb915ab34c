package gate_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/gate"
	"github.com/doorbell/doorbell/sim/scenario"
)

type neverStarted struct{}

func (neverStarted) Handle(driver.Event, driver.Sender) {
	panic(fmt.Errorf("%w: fork: no more processes", confine.ErrUnavailable))
}

func TestADriverThatTheMachineCannotStartIsNotBlamed(t *testing.T) {
	short, err := scenario.Parse("short", []byte("doorbell-scenario 1\nwrite r1 0 8\n"))
	require.NoError(t, err)
	result, err := gate.Run(t.Context(), func() driver.Driver { return neverStarted{} }, gate.Config{Scenarios: []*scenario.Scenario{short}})
	require.NoError(t, err)
	assert.Equal(t, sim.Inconclusive, result.Verdict)
	assert.Empty(t, result.Failures)
	assert.Contains(t, fmt.Sprint(result.Inconclusive), "no more processes")
}
