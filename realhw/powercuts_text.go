package realhw

import (
	"cmp"
	"fmt"

	"github.com/doorbell/doorbell/internal/words"
)

// writeCuts describes each power cut.
func writeCuts(line func(label, format string, args ...any), cuts []Cycle) {
	for i, c := range cuts {
		line(fmt.Sprint("power cut ", i+1), "lost %d of %d flushed writes, %d of %d with FUA, %d of %d with neither; %d in flight",
			c.Flushed.Lost, c.Flushed.Writes, c.FUA.Lost, c.FUA.Writes, c.Unpromised.Lost, c.Unpromised.Writes, c.InFlight)
		line("  interrupted", "%s within the atomic size of %s (%d applied), %d beyond it; the queue held %d at most",
			words.Plural(c.Interrupted.Atomic, "write"), words.Plural(uint64(c.Interrupted.AtomicBlocks), "block"), c.Interrupted.Applied, c.Interrupted.Longer, c.Depth)
		line("  untouched", "verified %s beside the writes, and %s from %s",
			words.Plural(c.Untouched.SettledBlocks, "block"), words.Grouped(c.Untouched.EarlierBlocks), words.Plural(c.Untouched.EarlierCuts, "earlier cut"))
		line("  ready", "%.0f ms from opening the drive again to its first read", c.ReadyMilliseconds)
		for _, loss := range c.Losses.List() {
			line("  loss", "%s", loss.Message)
		}
		line("  evidence", "%s", cmp.Or(c.Evidence, "none that power was lost"))
	}
}
