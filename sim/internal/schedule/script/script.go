// Package script is the scheduler that takes a run's steps from a scenario.
package script

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/engine"
	"github.com/doorbell/doorbell/sim/scenario"
)

var errNeverStruck = errors.New("it never struck")

// Play takes the steps on an engine that has begun a scripted run, and finishes the run.
//
// It stops at the first step that cannot happen, and returns its index, and the obstacle as an
// error at the step's line. An armed step that never strikes counts as one that could not happen.
// If lenient, it skips all such steps instead, and the expectations too, and returns their indexes.
func Play(e *engine.Engine, s *scenario.Scenario, lenient bool) (skipped []int, obstacle error) {
	skip := func(index int, cause error) {
		if obstacle == nil {
			skipped = append(skipped, index)
		}
		if step := s.Steps[index]; !lenient && obstacle == nil {
			obstacle = s.Errorf(step.Line, "%v: %v", step, cause)
		}
	}
	run := e.View()
	for i := 0; i < len(s.Steps) && !run.Over() && obstacle == nil; i++ {
		if !lenient && (i == 0 || !s.Steps[i-1].Verb.Submits()) {
			if ahead := run.OverPendingLimit(s.Steps[i:]); ahead >= 0 {
				skip(i+ahead, engine.ErrTooMuchPending)
				break
			}
		}
		if lenient && s.Steps[i].Verb == scenario.Expect {
			skip(i, nil)
		} else if cause := e.Do(&s.Steps[i]); cause != nil {
			skip(i, cause)
		}
	}
	e.Finish()

	// The engine numbers only the steps that happened.
	notTaken, passed := slices.Clone(skipped), 0
	for _, taken := range run.Unstruck() {
		for passed < len(notTaken) && notTaken[passed] <= taken+passed {
			passed++
		}
		skip(taken+passed, errNeverStruck)
	}
	slices.Sort(skipped)
	return skipped, obstacle
}
