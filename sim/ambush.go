package sim

import (
	"errors"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/sim/scenario"
)

// ambush is a move, a fault or a crash that a step armed, and that has yet to
// strike. One that never does is a step that could not happen: without this, a
// scenario could stop testing anything and still pass.
type ambush struct {
	// index counts the steps before it.
	index int
	step  scenario.Step
}

var errNeverStruck = errors.New("it never struck")

func liesInWait(step *scenario.Step) bool {
	crashes := step.Verb == scenario.Crash || step.Verb == scenario.PowerCut
	return step.Verb == scenario.Move || step.Verb == scenario.Fault || crashes && step.Name != ""
}

// ambushes holds those that wait, by the request that their step names, which may be none.
type ambushes map[scenario.RequestID][]ambush

func (w *world) layAmbush(step *scenario.Step) {
	if w.ambushes == nil {
		w.ambushes = ambushes{}
	}
	w.ambushes[step.Request] = append(w.ambushes[step.Request], ambush{w.stepIndex, *step})
}

// sprung forgets those of a request's ambushes that have struck.
func (w *world) sprung(request scenario.RequestID, struck func(*ambush) bool) {
	if left := slices.DeleteFunc(w.ambushes[request], func(a ambush) bool { return struck(&a) }); len(left) > 0 {
		w.ambushes[request] = left
	} else {
		delete(w.ambushes, request)
	}
}

// indices returns those of the steps, in order.
func (a ambushes) indices() (steps []int) {
	for _, request := range slices.Sorted(maps.Keys(a)) {
		for _, waiting := range a[request] {
			steps = append(steps, waiting.index)
		}
	}
	slices.Sort(steps)
	return steps
}
