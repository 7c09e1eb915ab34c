package explore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// batchPaths are run at once. Their results are taken in order, so the jobs change nothing.
	batchPaths = 2048
	// maxStates keeps a search within a few gigabytes.
	maxStates = 10_000_000
)

// search goes breadth first, so that the violation it finds is among the shortest.
type search struct {
	Bounds
	setting   scenario.Scenario
	options   sim.Options
	workloads [][]scenario.Step

	// unreduced merges no states and no crashes, and decides every move at its Observe.
	// It and onState, which sees each new state, are for testing the reductions.
	unreduced bool
	onState   func(*path, *arrival, *trace.Trace)

	queue              []*path
	states, crashSites claims
	report             Report
	// failing is the first path that broke a check.
	failing    *path
	violations []check.Violation
}

// key names a state, or with before and points a crash site.
type key struct {
	before, after sim.Fingerprint
	points        uint16
	workload      uint8
	used          usage
}

// claims gives each key to the earliest turn that asks for it, in whatever order they ask.
type claims struct {
	mutex sync.Mutex
	turns map[key]uint64
}

// claim reports whether no earlier turn has asked so far. With no map, none ever has.
func (c *claims) claim(k key, turn uint64) bool {
	if c.turns == nil {
		return true
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if earliest, ok := c.turns[k]; ok && earliest < turn {
		return false
	}
	c.turns[k] = turn
	return true
}

func (s *search) run(ctx context.Context, jobs int, onProgress func(transitions uint64)) error {
	if !s.unreduced {
		s.states.turns, s.crashSites.turns = map[key]uint64{}, map[key]uint64{}
	}
	for i, workload := range s.workloads {
		s.queue = append(s.queue, &path{workload: uint8(i), used: usage{requests: 1}, verb: workload[0].Verb, request: 1})
	}
	workers, arrivals := make([]worker, jobs), make([]arrival, batchPaths)
	for turn := uint64(0); len(s.queue) > 0; {
		if ctx.Err() != nil {
			s.doubt("the search was stopped before it had finished")
			return nil
		}
		if s.report.States >= maxStates {
			s.doubt(fmt.Sprintf("the search gave up at its limit of %d states", maxStates))
			return nil
		}
		batch := s.queue[:min(len(s.queue), batchPaths)]
		s.queue = s.queue[len(batch):]
		s.runBatch(workers, batch, turn, arrivals)
		for i, p := range batch {
			if err := s.take(p, turn, &arrivals[i]); err != nil || s.failing != nil {
				return err
			}
			turn++
		}
		clear(batch)
		if onProgress != nil {
			onProgress(s.report.Transitions)
		}
	}
	s.report.Finished = true
	return nil
}

func (s *search) runBatch(workers []worker, batch []*path, firstTurn uint64, arrivals []arrival) {
	var taken atomic.Int64
	var group sync.WaitGroup
	for i := range workers[:min(len(workers), len(batch))] {
		w := &workers[i]
		w.search = s
		group.Go(func() {
			for i := int(taken.Add(1)) - 1; i < len(batch); i = int(taken.Add(1)) - 1 {
				w.run(batch[i], firstTurn+uint64(i), &arrivals[i])
			}
		})
	}
	group.Wait()
}

// take counts a path that has been run, and queues what follows from it.
func (s *search) take(p *path, turn uint64, a *arrival) error {
	if a.void || a.err != nil {
		return a.err
	}
	s.report.count(p, a)
	if len(a.violations) > 0 {
		s.failing, s.violations = p, a.violations
		return nil
	}
	if a.points > 0 && s.crashSites.claim(a.crashSite, turn) {
		for skip := range a.points {
			for interruption := range interruptions {
				s.queue = append(s.queue, new(p.interrupted(interruption, skip)))
			}
		}
	}
	if !s.states.claim(a.state, turn) {
		return nil
	}
	s.report.countState(a)
	if len(a.ending.violations) > 0 {
		s.failing, s.violations = p, a.ending.violations
	}
	for _, reason := range a.ending.inconclusive {
		s.doubt(reason)
	}
	for _, next := range a.successors {
		s.queue = append(s.queue, &next)
	}
	return nil
}
