package report

import (
	"fmt"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/trace"
)

// drivesOf has a line for each drive that saved traces name, in the order of the traces.
func drivesOf(s *campaign.Summary) (lines []string) {
	var drives []trace.Drive
	counts := map[trace.Drive]uint64{}
	for _, c := range s.Cases {
		if counts[c.Drive]++; counts[c.Drive] == 1 && c.Drive != (trace.Drive{}) {
			drives = append(drives, c.Drive)
		}
	}
	for _, drive := range drives {
		lines = append(lines, words.Printable(fmt.Sprintf("%v: %s", drive, words.Plural(counts[drive], "trace"))))
	}
	if unnamed := counts[trace.Drive{}]; unnamed > 0 && len(lines) > 0 {
		lines = append(lines, "not named: "+words.Plural(unnamed, "trace"))
	}
	return lines
}

// earlierTraces says how many a check left out, or is empty.
func earlierTraces(s *campaign.Summary) string {
	return when(s.EarlierTraces > 0, words.Plural(uint64(s.EarlierTraces), "trace")+" of an earlier run; name such a file to check it")
}
