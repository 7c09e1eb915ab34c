package explore

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/doorbell/doorbell/internal/parallel"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

const (
	// batchPaths are run at once. Their results are taken in order, so the jobs change nothing.
	batchPaths = 2048
	// maxPaths keeps a search within a few gigabytes.
	maxPaths = 30_000_000
)

// search goes breadth first, so that the violation it finds is among the shortest.
type search struct {
	Bounds
	setting   scenario.Scenario
	options   sim.Options
	workloads [][]scenario.Step

	// unreduced merges no states and no crashes, and decides every move at its Observe.
	// It and onTrace, which sees each trace that is checked, are for testing the reductions.
	unreduced bool
	onTrace   func(answer, *trace.Trace)

	// paths holds those that have been run, and then those that are still to be.
	paths              []path
	states, crashSites claims
	report             Report
	// failing is the first path that broke a check.
	failing    pathID
	violations []check.Violation
}

// key names a state, or with before and points a crash site.
type key struct {
	before, after sim.Fingerprint
	points        uint16
	workload      uint8
	used          usage
}

// claims gives each key to the earliest path that asks for it, in whatever order they ask.
type claims struct {
	mutex  sync.Mutex
	owners map[key]pathID
}

// claim reports whether no earlier path has asked so far. With no map, none ever has.
func (c *claims) claim(k key, id pathID) bool {
	if c.owners == nil {
		return true
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if earliest, ok := c.owners[k]; ok && earliest < id {
		return false
	}
	c.owners[k] = id
	return true
}

func (s *search) run(ctx context.Context, jobs int, onProgress func(transitions uint64)) error {
	if !s.unreduced {
		s.states.owners, s.crashSites.owners = map[key]pathID{}, map[key]pathID{}
	}
	s.queue(path{})
	for i, workload := range s.workloads {
		s.queue(path{workload: uint8(i), used: usage{requests: 1}, verb: workload[0].Verb, request: 1})
	}
	workers, results := slices.Repeat([]worker{{search: s}}, jobs), make([]pathResult, batchPaths)
	for next := 1; next < len(s.paths); {
		if ctx.Err() != nil {
			s.addInconclusive("the search was stopped before it had finished")
			return nil
		}
		if len(s.paths) > maxPaths {
			s.addInconclusive(fmt.Sprintf("the search gave up at its limit of %d transitions, run or waiting", maxPaths))
			return nil
		}
		batch := s.paths[next:min(len(s.paths), next+batchPaths)]
		next += len(batch)
		parallel.Each(jobs, len(batch), func(worker, i int) { workers[worker].run(&batch[i], &results[i]) })
		for i := range batch {
			if err := s.take(&batch[i], &results[i]); err != nil || s.failing != 0 {
				return err
			}
		}
		if onProgress != nil {
			onProgress(s.report.Transitions)
		}
	}
	s.report.Finished = true
	return nil
}

func (s *search) queue(p path) {
	p.id = pathID(len(s.paths))
	s.paths = append(s.paths, p)
}

// take counts a path that has been run, and queues what follows from it.
func (s *search) take(p *path, a *pathResult) error {
	if a.isDuplicate || a.err != nil {
		return a.err
	}
	s.report.count(p, a)
	if len(a.violations) > 0 {
		s.failing, s.violations = p.id, a.violations
		return nil
	}
	if a.points > 0 && s.crashSites.claim(a.crashSite, p.id) {
		for skip := range a.points {
			for interruption := range interruptions {
				s.queue(p.interrupted(interruption, skip))
			}
		}
	}
	if !s.states.claim(a.state, p.id) {
		return nil
	}
	s.report.countState(a)
	if len(a.ending.violations) > 0 {
		s.failing, s.violations = p.id, a.ending.violations
	}
	for _, reason := range a.ending.inconclusive {
		s.addInconclusive(reason)
	}
	for _, next := range a.successors {
		s.queue(next)
	}
	return nil
}
