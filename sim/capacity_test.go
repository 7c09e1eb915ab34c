package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// roomWatcher notes how far it could slice each observation's pages past their end.
type roomWatcher struct {
	driver.Driver
	room *[]int
}

func (w roomWatcher) Handle(event driver.Event, out driver.Sender) {
	if seen, ok := event.(*driver.Observation); ok {
		*w.room = append(*w.room, cap(seen.Pages)-len(seen.Pages))
	}
	w.Driver.Handle(event, out)
}

// A faulty driver that slices too far must panic in every run, and not only in a simulator that is new.
func TestADriverCannotReachThePagesOfAnEarlierRun(t *testing.T) {
	var simulator sim.Simulator
	var room []int
	options := sim.Options{Drivers: map[string]driver.Factory{"watcher": func() driver.Driver { return roomWatcher{reference.New(), &room} }}}
	for _, request := range []string{"write r1 0 64", "write r1 0 1", "discard r1 0 1 id=7"} {
		script, err := scenario.Parse("s", []byte("doorbell-scenario 1\ndriver d1 watcher\n"+request+"\nsettle\n"))
		require.NoError(t, err)
		_, err = simulator.Run(script, options)
		require.NoError(t, err)
	}
	assert.Equal(t, []int{0, 0, 0}, room)
}
