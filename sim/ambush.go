package sim

import (
	"errors"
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

// sprung forgets the ambushes that have struck.
func (w *world) sprung(struck func(*ambush) bool) {
	w.ambushes = slices.DeleteFunc(w.ambushes, func(a ambush) bool { return struck(&a) })
}
