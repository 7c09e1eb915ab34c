package campaign

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/sim/check"
)

const (
	watchInterval = 50 * time.Millisecond
	// interruptGrace is how long an interrupted campaign waits for the runs under way.
	interruptGrace = time.Second
)

// sighting is when a worker was first seen in its present state.
type sighting struct {
	beats uint64
	since time.Time
}

// supervise waits for the workers. A run that spins without taking a step is beyond
// the step budget, and a goroutine cannot be stopped: so the campaign ends there,
// and names the seed. A run that only outlasts an interruption may just be slow: it
// is abandoned, and is no failure.
func (c *campaign) supervise(ctx context.Context, workers []worker, finished <-chan struct{}) (hung []Failure, abandoned []string) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	sightings := make([]sighting, len(workers))
	interrupted := ctx.Done()
	var timeUp, graceOver <-chan time.Time
	if c.config.Duration > 0 {
		timeUp = time.After(c.config.Duration - time.Since(c.started))
	}

	var stuck []uint64
	for running := len(workers); running > len(stuck); {
		select {
		case <-finished:
			running--
			stuck = nil // it may have been one of them; the next tick tells
		case <-timeUp:
			c.timeUp.Store(true)
		case <-interrupted:
			c.closing.Store(true)
			c.lastCheckpoint()
			interrupted, graceOver = nil, time.After(interruptGrace)
		case <-graceOver:
			return c.describeHang(stuck), describeAbandoned(workers)
		case now := <-ticker.C:
			if stuck = findStuck(workers, sightings, now, c.config.HangAfter); len(stuck) > 0 {
				c.closing.Store(true)
			}
			if now.After(c.saving.due) {
				c.checkpoint()
			}
			c.reportProgress()
		}
	}
	return c.describeHang(stuck), nil
}

// findStuck returns the seeds that have been running for so long, lowest first.
func findStuck(workers []worker, sightings []sighting, now time.Time, patience time.Duration) (seeds []uint64) {
	for i := range workers {
		beats, seed := workers[i].beats.Load(), workers[i].seed.Load()
		switch seen := &sightings[i]; {
		case beats != seen.beats || beats%2 == 0:
			*seen = sighting{beats, now}
		case now.Sub(seen.since) >= patience:
			seeds = append(seeds, seed)
		}
	}
	slices.Sort(seeds)
	return seeds
}

func (c *campaign) describeHang(seeds []uint64) (hung []Failure) {
	for _, seed := range seeds {
		hung = append(hung, Failure{
			Check: check.Livelock, Seed: seed, Runs: 1,
			Message: fmt.Sprintf("seed %d hangs: its run had not ended after %v", seed, c.config.HangAfter),
		})
	}
	return hung
}

func describeAbandoned(workers []worker) (reasons []string) {
	for i := range workers {
		if workers[i].beats.Load()%2 == 1 && len(reasons) < maxDoubts {
			reasons = append(reasons, fmt.Sprintf("seed %d: still running %v after the interruption", workers[i].seed.Load(), interruptGrace))
		}
	}
	return reasons
}

func (c *campaign) reportProgress() {
	if c.config.OnProgress != nil {
		c.lock.Lock()
		runs := c.tally.runs
		c.lock.Unlock()
		c.config.OnProgress(runs)
	}
}
