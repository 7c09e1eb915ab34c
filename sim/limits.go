package sim

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	// maxIdleSteps is the step budget: how long a run may go with no request submitted or ended
	// and no piece finished. It does not grow with the run, so neither does the trace of a livelock.
	maxIdleSteps = 300_000
	// maxStepsPerRequest ends a run that gets on, but piece by piece with no end in sight.
	// A discard can take billions of commands, and the trace keeps them all.
	maxStepsPerRequest = 1 << 20
	// maxPendingBytes bounds the memory that a scenario can have the client hold.
	maxPendingBytes = 1 << 30
	// maxInterruptions bounds a scenario's crashes and power cuts, and apart from those its
	// restarts. Every mediator that starts reads the whole log, so their cost is a product.
	maxInterruptions = 256
)

var (
	errTooManyPieces  = fmt.Errorf("pieces were still being finished at the limit of %d steps with no request submitted or ended", maxStepsPerRequest)
	errTooMuchPending = errors.New("the pending requests' buffers would be over the limit of 1 GiB")
)

// These are thrown through the trusted code, to end a run wherever it is.
type (
	outOfSteps  struct{}
	atStepLimit struct{}
)

func (w *world) spend() {
	if w.stepsIdle++; w.stepsIdle > maxIdleSteps {
		panic(outOfSteps{})
	}
	if w.stepsSinceRequest++; w.stepsSinceRequest > maxStepsPerRequest {
		panic(atStepLimit{})
	}
}

// renewSteps is for when a request is submitted or ends.
func (w *world) renewSteps() { w.stepsIdle, w.stepsSinceRequest = 0, 0 }

func checkInterruptions(script *scenario.Scenario) error {
	crashes, restarts := 0, 0
	for i := range script.Steps {
		switch script.Steps[i].Verb {
		case scenario.Crash, scenario.PowerCut:
			crashes++
		case scenario.Restart:
			restarts++
		}
		if max(crashes, restarts) > maxInterruptions {
			return script.Errorf(script.Steps[i].Line,
				"a scenario may have at most %d crashes and power cuts, and as many restarts, and this is over that limit; split it", maxInterruptions)
		}
	}
	return nil
}

func (w *world) bufferBytes(step *scenario.Step) int {
	if step.Verb != scenario.Read && step.Verb != scenario.Write {
		return 0
	}
	return int(step.Blocks) * w.geometry.BlockBytes
}

// overPendingLimit looks ahead through the requests that the steps begin with. It returns the
// index of the one that would pass the limit, or -1, before any of them has taken its memory.
func (w *world) overPendingLimit(steps []scenario.Step) int {
	if w.mediator == nil || w.stopped || len(w.ambushes) > 0 {
		return -1 // some of them may be refused, or lost
	}
	pendingBytes, room := w.buffers.LentBytes(), w.settings.MaxPending-len(w.pending)
	for i := 0; i < min(len(steps), room) && steps[i].Verb.Submits(); i++ {
		if pendingBytes += w.bufferBytes(&steps[i]); pendingBytes > maxPendingBytes {
			return i
		}
	}
	return -1
}
