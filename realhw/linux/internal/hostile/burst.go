package hostile

import "time"

// A burst is burstCommands at once. It is over when none has come for burstGap.
const (
	burstCommands = 16
	burstGap      = 50 * time.Millisecond
)

// burst lets the driver fill its queue, which a controller that kept up with it would never see. It
// has the controller wait out each burst, once, until the queues have been empty again.
type burst struct {
	hasGrown, isOver bool
	grewAt           time.Duration
}

func (b *burst) isGathering(commands int, now time.Duration) bool {
	if b.hasGrown {
		b.hasGrown, b.grewAt = false, now
	}
	isBurst := commands >= burstCommands
	b.isOver = commands > 0 && (b.isOver || isBurst && now-b.grewAt > burstGap)
	return isBurst && !b.isOver
}
