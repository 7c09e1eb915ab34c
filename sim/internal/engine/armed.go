package engine

import (
	"maps"
	"slices"

	"github.com/doorbell/doorbell/sim/scenario"
)

// armedStep is a move, a fault or a crash that has yet to strike. One that never does counts
// as a step that could not happen: otherwise a scenario could stop testing anything and still pass.
type armedStep struct {
	// index counts the steps that happened before it.
	index int
	step  scenario.Step
}

func waitsToStrike(step *scenario.Step) bool {
	crashes := step.Verb == scenario.Crash || step.Verb == scenario.PowerCut
	return step.Verb == scenario.Move || step.Verb == scenario.Fault || crashes && step.Name != ""
}

// armedSteps holds them by the request that their step names, which may be none.
type armedSteps map[scenario.RequestID][]armedStep

func (a *armedSteps) add(step *scenario.Step, index int) {
	if *a == nil {
		*a = armedSteps{}
	}
	(*a)[step.Request] = append((*a)[step.Request], armedStep{index, *step})
}

func (a armedSteps) remove(request scenario.RequestID, struck func(*armedStep) bool) {
	if left := slices.DeleteFunc(a[request], func(step armedStep) bool { return struck(&step) }); len(left) > 0 {
		a[request] = left
	} else {
		delete(a, request)
	}
}

// Unstruck lists the moves, faults and crashes of a scripted run that have not struck, in order.
// It numbers the steps from 0, and leaves out of the count those that met an obstacle.
func (v View) Unstruck() (steps []int) {
	for _, request := range slices.Sorted(maps.Keys(v.e.armed)) {
		for _, armed := range v.e.armed[request] {
			steps = append(steps, armed.index)
		}
	}
	slices.Sort(steps)
	return steps
}

// MoveArmed reports whether a move on the request has yet to strike, in a scripted run.
func (v View) MoveArmed(id scenario.RequestID) bool {
	return slices.ContainsFunc(v.e.armed[id], func(a armedStep) bool { return a.step.Verb == scenario.Move })
}
