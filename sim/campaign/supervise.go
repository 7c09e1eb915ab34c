package campaign

import (
	"context"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/sim/check"
)

const (
	watchInterval = 50 * time.Millisecond
	// interruptGrace is how long an interrupted campaign waits for the runs under way.
	interruptGrace = 2 * time.Second
)

// sighting is when a worker was first seen in its present state.
type sighting struct {
	beats uint64
	since time.Time
}

// supervise waits for the workers. A run that spins without taking a step is beyond
// the step budget, and a goroutine cannot be stopped: so the campaign ends there,
// and names the seed.
func (c *campaign) supervise(ctx context.Context, workers []worker, finished <-chan struct{}) (hung []Failure) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	sightings := make([]sighting, len(workers))
	patience, interrupted := c.config.HangAfter, ctx.Done()
	var timeUp <-chan time.Time
	if c.config.Duration > 0 {
		timeUp = time.After(c.config.Duration)
	}

	for running := len(workers); running > len(hung); {
		select {
		case <-finished:
			running--
		case <-timeUp:
			c.closing.Store(true)
		case <-interrupted:
			c.closing.Store(true)
			patience, interrupted = min(patience, interruptGrace), nil
		case now := <-ticker.C:
			if hung = findHung(workers, sightings, now, patience); len(hung) > 0 {
				c.closing.Store(true)
			}
			c.reportProgress()
		}
	}
	return hung
}

func findHung(workers []worker, sightings []sighting, now time.Time, patience time.Duration) (hung []Failure) {
	for i := range workers {
		beats, seed := workers[i].beats.Load(), workers[i].seed.Load()
		switch seen := &sightings[i]; {
		case beats != seen.beats || beats%2 == 0:
			*seen = sighting{beats, now}
		case now.Sub(seen.since) >= patience:
			hung = append(hung, Failure{
				Check: check.Livelock, Seed: seed, Runs: 1,
				Message: fmt.Sprintf("seed %d hangs: its run had not ended after %v", seed, patience),
			})
		}
	}
	return hung
}

func (c *campaign) reportProgress() {
	if c.config.OnProgress != nil {
		c.lock.Lock()
		runs := c.tally.runs
		c.lock.Unlock()
		c.config.OnProgress(runs)
	}
}
