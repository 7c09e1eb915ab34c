package realhw

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
)

// Cycle is one power cut. Each tally is of the writes that the drive had confirmed, but for those whose blocks may hold anything.
type Cycle struct {
	// Flushed writes were confirmed before a flush was submitted that the drive
	// confirmed too. On a drive with no volatile cache all count as such.
	Flushed Tally `json:"flushed"`
	// FUA writes had that bit, and no such flush.
	FUA Tally `json:"fua"`
	// Unpromised writes had neither. That some were lost shows that the cut was real.
	Unpromised Tally `json:"unpromised"`
	// InFlight counts the commands that had no outcome in the record.
	InFlight uint64 `json:"in_flight"`
	// Evidence says what shows that the drive lost power. With none the cut is inconclusive.
	Evidence string `json:"evidence"`
	// Record is the path of the commit log.
	Record string `json:"record"`

	// Depth is the most commands that were in flight at one time: a full queue.
	Depth uint64 `json:"depth"`
	// Interrupted counts the writes that were in flight at the cut, or had failed.
	Interrupted Interrupted `json:"interrupted"`
	// Untouched counts the blocks that were verified though no write addressed them.
	Untouched Untouched `json:"untouched"`
	// ReadyMilliseconds is the time from when Doorbell began to open the drive again until the drive answered
	// a read. It begins once the cut command has returned, or with the verify phase if that runs alone.
	ReadyMilliseconds float64 `json:"ready_ms"`
	// Losses has what the drive is blamed for.
	Losses Losses `json:"losses"`
}

// Tally counts writes, and those of them that did not survive. A write that a later one replaced has survived.
type Tally struct {
	Writes uint64 `json:"writes"`
	Lost   uint64 `json:"lost"`
	// FirstLost is the first block that did not.
	FirstLost nvme.LBA `json:"first_lost"`
}

// Interrupted counts writes that the drive never confirmed.
type Interrupted struct {
	// AtomicBlocks is the drive's atomic size: the longest write that it must not tear.
	AtomicBlocks nvme.Blocks `json:"atomic_blocks"`
	// Atomic writes were no longer than that, and must be all old or all new. Applied counts those that were all new.
	Atomic  uint64 `json:"atomic"`
	Applied uint64 `json:"applied"`
	// Longer writes may leave anything in their blocks.
	Longer uint64 `json:"longer"`
}

// Untouched counts blocks that were flushed before the write phase began.
type Untouched struct {
	// SettledBlocks lie between the blocks that were being written.
	SettledBlocks uint64 `json:"settled_blocks"`
	// EarlierBlocks were left by the EarlierCuts before this one.
	EarlierBlocks uint64 `json:"earlier_blocks"`
	EarlierCuts   uint64 `json:"earlier_cuts"`
}

// Losses has a field for each kind of loss, which is zero if there was none. A block counts under one kind only.
type Losses struct {
	// FlushedWrite is a flushed write whose block holds nothing that Doorbell wrote.
	FlushedWrite Loss `json:"flushed_write_lost,omitzero"`
	// FUAWrite is a FUA write that is gone, from a block that has lost no flushed write.
	FUAWrite Loss `json:"fua_write_lost,omitzero"`
	// OlderData is a block that went back to a write before its last flushed one.
	OlderData Loss `json:"older_data,omitzero"`
	// TornWrite is a write within the atomic size of which only some blocks are new.
	TornWrite Loss `json:"torn_write,omitzero"`
	// TornBlock is a block that holds only a part of a write's data.
	TornBlock Loss `json:"torn_block,omitzero"`
	// Garbage is a block that is neither old nor new, after an interrupted write within the atomic size.
	Garbage Loss `json:"garbage,omitzero"`
	// SettledData and EarlierData are changes to the blocks that [Untouched] counts.
	SettledData Loss `json:"settled_data_damaged,omitzero"`
	EarlierData Loss `json:"earlier_data_damaged,omitzero"`
	// MisplacedWrite is a block that holds data for another LBA.
	MisplacedWrite Loss `json:"misplaced_write,omitzero"`
	// Unreadable is a block that gives a media error.
	Unreadable Loss `json:"unreadable_block,omitzero"`
}

// Loss is all the blocks that suffered one kind of loss in one cut.
type Loss struct {
	Blocks   uint64   `json:"blocks"`
	FirstLBA nvme.LBA `json:"first_lba"`
	// Message names the kind, and says what the first block holds and should hold.
	Message string `json:"message"`
}

// List returns the losses that there were, in the order of the fields.
func (l Losses) List() []Loss {
	all := []Loss{l.FlushedWrite, l.FUAWrite, l.OlderData, l.TornWrite, l.TornBlock, l.Garbage, l.SettledData, l.EarlierData, l.MisplacedWrite, l.Unreadable}
	return slices.DeleteFunc(all, func(loss Loss) bool { return loss.Blocks == 0 })
}
