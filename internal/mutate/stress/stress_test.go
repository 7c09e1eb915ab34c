// Package stress races the mediator's calls that its own stress test makes only
// once, or not at all. Under the race detector, the two catch the lock mutants.
package stress

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

func TestStressComingsAndGoings(t *testing.T) {
	for range 50 {
		controller, err := model.New(model.Config{})
		require.NoError(t, err)
		m, err := mediator.Open(mediator.Config{Bus: controller})
		require.NoError(t, err)
		port := m.Attach()
		require.NoError(t, m.Submit(mediator.Request{ID: 1, Op: driver.Flush}, port))

		var calls sync.WaitGroup
		calls.Go(func() { m.Attach() })
		calls.Go(func() { m.AttachFallback() })
		calls.Go(port.Detach)
		calls.Go(func() { _, _ = mediator.NewHost(port, reference.New()).Step() })
		calls.Go(func() { _ = m.Poll() })
		calls.Go(func() { _ = m.Err() })
		calls.Go(func() { m.NextWake() })
		calls.Go(func() { m.Counters() })
		calls.Go(func() { m.Standing(1) })
		calls.Go(func() { port.HasEvent() })
		calls.Go(func() { port.Forfeit(1) })
		calls.Go(func() { port.ProposeBatch(make([]driver.Proposal, 2), nil) })
		calls.Go(func() { assert.NoError(t, m.Close()) })
		calls.Wait()

		_, ended := m.Collect()
		_, endedTwice := m.Collect()
		require.True(t, ended && !endedTwice, "the request ends once, in whatever order they came")
		require.ErrorIs(t, m.Err(), mediator.ErrStopped)
	}
}
