package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	// maxIdleSteps is the step budget: how long a run may go with no request submitted or ended
	// and no piece finished. It does not grow with the run, so neither does the trace of a livelock.
	maxIdleSteps = 300_000
	// maxStepsPerRequest ends a run that makes progress, but piece by piece with no end in sight.
	// A discard can take billions of commands, and the trace keeps them all.
	maxStepsPerRequest = 1 << 20
	// maxPendingBytes bounds the memory that a scenario can have the client hold.
	maxPendingBytes = 1 << 30
	// lastTime leaves room for any time limit to be added to it.
	lastTime = 280 * 365 * 24 * time.Hour
)

var (
	errTooManyPieces = fmt.Errorf("pieces were still being finished at the limit of %d steps with no request submitted or ended", maxStepsPerRequest)
	errEndOfTime     = errors.New("the clock would pass the limit of 280 years")
	// ErrTooMuchPending is the obstacle of a request that [View.OverPendingLimit] points to.
	ErrTooMuchPending = errors.New("the pending requests' buffers would be over the limit of 1 GiB")
)

// These are thrown as panics through the trusted code, to end a run wherever it is.
type (
	livelock     struct{}
	limitReached struct{ error }
)

// budget counts the small steps that a run takes: each message, event, poll and call on the bus.
type budget struct {
	// sinceRequest counts since a request was last submitted or ended, and idle since that or a finished piece.
	sinceRequest, idle int
}

func (b *budget) spend() {
	if b.idle++; b.idle > maxIdleSteps {
		panic(livelock{})
	}
	if b.sinceRequest++; b.sinceRequest > maxStepsPerRequest {
		panic(limitReached{errTooManyPieces})
	}
}

func (e *Engine) bufferBytes(step *scenario.Step) int {
	if step.Verb != scenario.Read && step.Verb != scenario.Write {
		return 0
	}
	return int(step.Blocks) * e.geometry.BlockBytes
}

// OverPendingLimit looks ahead through the requests that the steps begin with. It returns the
// index of the one that would pass the limit, or -1, before any of them has taken its memory.
func (v View) OverPendingLimit(steps []scenario.Step) int {
	e := v.e
	if e.mediator == nil || e.stopped || len(e.armed) > 0 {
		return -1 // some of them may be refused, or lost
	}
	pendingBytes, room := e.client.LentBytes(), e.settings.MaxPending-len(e.pending)
	for i := 0; i < min(len(steps), room) && steps[i].Verb.Submits(); i++ {
		if pendingBytes += e.bufferBytes(&steps[i]); pendingBytes > maxPendingBytes {
			return i
		}
	}
	return -1
}
