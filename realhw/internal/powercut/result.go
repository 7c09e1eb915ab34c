package powercut

import (
	"fmt"
	"time"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

// Result is what survived one cut. Its parts have the fields of their twins in package realhw, which documents them.
type Result struct {
	Flushed, FUA, Unpromised Tally
	Interrupted              Interrupted
	Untouched                Untouched
	Losses                   [lossKinds]Loss
	// ReadyAt is when the drive answered the first read, on the drive's clock.
	ReadyAt time.Duration
	// WrittenBlocks counts all that the write phase sent.
	WrittenBlocks uint64
	// Evidence describes the strongest sign that the drive lost power, and is empty if there is none.
	Evidence string
	// HealthBefore has the counters that the write phase left on the drive, or is nil if they are gone.
	HealthBefore *drive.Health
}

type Tally struct {
	Writes, Lost uint64
	FirstLost    nvme.LBA
}

type Interrupted struct {
	AtomicBlocks            nvme.Blocks
	Atomic, Applied, Longer uint64
}

type Untouched struct{ SettledBlocks, EarlierBlocks, EarlierCuts uint64 }

type Loss struct {
	Blocks   uint64
	FirstLBA nvme.LBA
	Message  string
}

// LossKind is a way in which a drive breaks its promises. realhw.Losses documents each.
type LossKind int

const (
	FlushedWrite LossKind = iota
	FUAWrite
	OlderData
	TornWrite
	TornBlock
	Garbage
	SettledData
	EarlierData
	MisplacedWrite
	Unreadable
	lossKinds
)

var lossNames = [lossKinds]string{
	FlushedWrite: "flushed write lost", FUAWrite: "FUA write lost", OlderData: "return to older data",
	TornWrite: "torn atomic write", TornBlock: "torn block", Garbage: "garbage after an atomic write",
	SettledData: "settled data damaged", EarlierData: "earlier cycle's data damaged",
	MisplacedWrite: "misplaced write", Unreadable: "unreadable block",
}

// addLoss counts a block. Only the first of each kind is described, in words that follow "LBA n".
func (r *Result) addLoss(kind LossKind, lba nvme.LBA, format string, args ...any) {
	loss := &r.Losses[kind]
	if loss.Blocks++; loss.Blocks == 1 {
		loss.FirstLBA, loss.Message = lba, fmt.Sprintf("%s: LBA %d %s", lossNames[kind], lba, fmt.Sprintf(format, args...))
	}
}

// countInMessages ends the message of each loss of several blocks with their number.
func (r *Result) countInMessages() {
	for kind, loss := range r.Losses {
		if loss.Blocks > 1 {
			r.Losses[kind].Message += fmt.Sprintf(" (%s in all)", words.Plural(loss.Blocks, "block"))
		}
	}
}
