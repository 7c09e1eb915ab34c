package sim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/spec"
)

func TestNoStallIsArmedPastTheAllowanceOfHostileMessages(t *testing.T) {
	var w world
	require.NoError(t, w.begin(new(scenario.Scenario), Options{Spec: spec.NVMe()}))
	source := choice.Seed(1)
	s := swarm{scribe: scribe{world: &w}, source: &source, hostility: hostility{moves: allMoves}, submitted: 100}
	draw := func() (stalls, others int) {
		for range 1000 {
			step, drawn := s.drawMove(&driver.Dispatch{Request: 1, Op: driver.Write, Blocks: 8})
			if move, _ := adversary.Lookup(step.Name); drawn && move.Stalls() {
				stalls++
			} else if drawn {
				others++
			}
		}
		return stalls, others
	}

	w.hostileMessages = baseHostileMessages + 100*hostileMessagesPerRequest
	stalls, _ := draw()
	require.Positive(t, stalls)

	w.hostileMessages++
	stalls, others := draw()
	require.Zero(t, stalls)
	require.Positive(t, others)
}
