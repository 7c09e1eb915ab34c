package realhw

import (
	"cmp"
	"fmt"
)

// writeCuts describes each power cut.
func writeCuts(line func(label, format string, args ...any), cuts []Cycle) {
	for i, c := range cuts {
		line(fmt.Sprint("power cut ", i+1), "lost %d of %d flushed writes, %d of %d with FUA, %d of %d with neither; %d in flight",
			c.Flushed.Lost, c.Flushed.Writes, c.FUA.Lost, c.FUA.Writes, c.Unpromised.Lost, c.Unpromised.Writes, c.InFlight)
		line("  evidence", "%s", cmp.Or(c.Evidence, "none that power was lost"))
	}
}
