package workload

import (
	"fmt"

	"github.com/doorbell/doorbell/internal/words"
)

// Played is how much of its stretch one run submitted.
type Played struct {
	Requests uint64
	// Folded counts those of them that lay past the end of a given device, and were moved onto it.
	Folded uint64
}

// Coverage is how much of a workload the seeds of one range have played.
type Coverage struct {
	SHA256    string `json:"sha256"`
	Requests  uint64 `json:"requests"`
	Stretches uint64 `json:"stretches"`
	// Covered and Folded count a request once, for the first seed of the range that
	// plays it. So the counts of shards add up.
	Covered uint64 `json:"covered"`
	Folded  uint64 `json:"folded"`
}

// NewCoverage returns a Coverage with nothing played yet, or nil for a nil workload. It is for
// Doorbell's own packages, not for users.
func (w *Workload) NewCoverage() *Coverage {
	if w == nil {
		return nil
	}
	return &Coverage{SHA256: w.sum, Requests: w.requests, Stretches: w.stretches}
}

// Add counts the run of one seed, in a range that starts at firstSeed. On nil it does nothing. It
// is for Doorbell's own packages, not for users.
func (c *Coverage) Add(firstSeed, seed uint64, played Played) {
	if c != nil && seed-firstSeed < c.Stretches {
		c.Covered += played.Requests
		c.Folded += played.Folded
	}
}

// String is one line for a report.
func (c *Coverage) String() string {
	// Rounded down, so that 100% is all.
	permille := 1000 * c.Covered / max(c.Requests, 1)
	text := fmt.Sprintf("%s of %s covered (%d.%d%%)", words.Grouped(c.Covered), words.Plural(c.Requests, "request"), permille/10, permille%10)
	if c.Covered < c.Requests {
		text += fmt.Sprintf("; it takes %s to play them all", words.Plural(c.Stretches, "seed"))
	}
	if c.Folded > 0 {
		text += fmt.Sprintf("; %s lay past the device's end, and were folded onto it", words.Grouped(c.Folded))
	}
	return text
}
