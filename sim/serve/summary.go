package serve

import (
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// Contents names the check that a read returns what was last written. It replaces the order and
// linearizability checks, which need every written block to be unique.
const Contents = sim.Contents

// Status is what became of one check.
type Status string

const (
	Passed   Status = "passed"
	Violated Status = "violated"
	// Partial means that the part of the check which ran found nothing.
	Partial Status = "partial"
	// NotRun means that the check did not run, or had nothing to check.
	NotRun Status = "not-run"
)

// Summary is what was served, and what the checks found. Its JSON form is versioned.
type Summary struct {
	Version int         `json:"version"`
	Verdict sim.Verdict `json:"verdict"`
	// Runs is 1, since one mediator serves throughout. Windows counts the parts that its trace was checked in.
	Runs    uint64 `json:"runs"`
	Windows uint64 `json:"windows"`

	SizeBytes  uint64 `json:"size_bytes"`
	BlockBytes int    `json:"block_bytes"`
	// Drive is nil on the model.
	Drive *Drive `json:"drive"`

	// Clients counts connections, and Dropped those that broke off or were turned away.
	Clients uint64 `json:"clients"`
	Dropped uint64 `json:"dropped_clients"`
	// Requests counts the clients' valid ones, and Failed those of them that got an error.
	// Refused counts the others.
	Requests   uint64            `json:"requests"`
	Failed     uint64            `json:"failed_requests"`
	Refused    uint64            `json:"refused_requests"`
	Operations map[string]uint64 `json:"operations"`
	// These count the data of the requests that succeeded.
	BytesRead    uint64 `json:"bytes_read"`
	BytesWritten uint64 `json:"bytes_written"`
	// Commands and BlocksRead count the read-back too.
	Commands   uint64     `json:"commands"`
	BlocksRead BlocksRead `json:"blocks_read"`

	// Strikes counts each move that was made. Handovers counts the requests that the fallback driver got.
	Strikes    map[string]uint64 `json:"strikes"`
	Handovers  uint64            `json:"handovers"`
	Rejections map[string]uint64 `json:"rejections"`

	// Digest is of all the windows' traces, which differ from one time to the next.
	Digest       string                `json:"digest"`
	Checks       map[check.Name]Status `json:"checks"`
	Violations   []Violation           `json:"violations"`
	Inconclusive []string              `json:"inconclusive"`
}

// BlocksRead counts what the contents check saw.
type BlocksRead struct {
	// Judged counts the blocks that were compared, and Wrong those of them that differed.
	Judged uint64 `json:"judged"`
	Wrong  uint64 `json:"wrong"`
	// Unjudged counts the blocks whose right contents were unknown, as after a failed write.
	Unjudged uint64 `json:"unjudged"`
}

// Drive is the real controller that was served.
type Drive struct {
	Device string `json:"device"`
	Model  string `json:"model"`
	Serial string `json:"serial"`
	// Emulated marks QEMU's controller in the rig.
	Emulated bool `json:"emulated"`
	// FirstLBA is where the export starts.
	FirstLBA      uint64 `json:"first_lba"`
	CommandErrors uint64 `json:"command_errors"`
	FenceRefusals uint64 `json:"fence_refusals"`
}

// Violation is the first violation of one check with one party to blame.
type Violation struct {
	Check check.Name  `json:"check"`
	Blame check.Blame `json:"blame"`
	Seed  uint64      `json:"seed"`
	// Window is the one that it was found in, from 1, and Times counts all of its kind.
	Window  uint64   `json:"window"`
	Times   uint64   `json:"times"`
	Message string   `json:"message"`
	Events  []string `json:"events"`
	// Scenario is always empty, since a client's data has no place in one.
	Scenario string `json:"scenario"`
}

const summaryVersion = 1

func newSummary(sizeBytes uint64, blockBytes int) *Summary {
	return &Summary{
		Version: summaryVersion, Runs: 1, SizeBytes: sizeBytes, BlockBytes: blockBytes,
		Operations: map[string]uint64{}, Strikes: map[string]uint64{}, Rejections: map[string]uint64{},
		Checks: map[check.Name]Status{}, Violations: []Violation{}, Inconclusive: []string{},
	}
}
