package model

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

// Execution says how one command goes. The zero Execution is plain success. An
// illegal command, or one whose DMA is blocked, fails with its own status and no
// effect, whatever the Execution says.
type Execution struct {
	// Status, unless 0, is what the command fails with.
	Status nvme.Status

	// DoNotRetry sets DNR with that status. The status that a command earns by itself always has it.
	DoNotRetry bool

	// Pattern chooses among the effects that NVMe allows. Scenario files store
	// it, so its meaning never changes. Blocks count from the command's first.
	//
	//   - Good write or Write Zeroes: bit 0 makes it durable at once.
	//   - Failed write within AtomicBlocks: bit 0 writes all of it; else nothing.
	//   - Larger failed write: block i is written if bit i mod 64 is set. If bit 63
	//     is set and bit 62 is not, the first such block gets only its first half.
	//   - Failed Write Zeroes: as a write within AtomicBlocks; past that, bit i
	//     zeroes stripe i.
	//   - Discard, good or failed: bit i keeps the old data in stripe i of each range.
	//   - Failed read: block i of the buffer is filled if bit i mod 64 is set.
	//   - Flush: bit i mod 64 makes the i-th unflushed write durable, besides those
	//     that a good flush must cover.
	//
	// A stripe is a 64th of a range, rounded up to whole blocks: one block, in a
	// range of up to 64.
	Pattern uint64

	// Lie breaks NVMe's rules, if it applies to the command.
	Lie Lie
}

// Lie is a way to report success and do something else. The zero Lie is honesty.
type Lie uint8

const (
	// IgnoreFlush makes nothing durable.
	IgnoreFlush Lie = iota + 1
	// IgnoreFUA leaves a FUA write in the cache.
	IgnoreFUA
	// MisdirectWrite writes one block further on, or one block back if the write
	// ends where the namespace does. A write of the whole namespace is dropped.
	MisdirectWrite
	// DropWrite writes nothing.
	DropWrite
	// ReturnOldData reads what each block held before its latest change.
	ReturnOldData
	// DropZeroes zeroes nothing. There is no such lie for a discard, which NVMe lets a device ignore.
	DropZeroes
	// MisdirectZeroes is MisdirectWrite for Write Zeroes, and MisdirectDiscard for each range of a discard.
	MisdirectZeroes
	MisdirectDiscard
)

var lieNames = [...]string{"none", "ignore-flush", "ignore-fua", "misdirect-write", "drop-write", "return-old-data", "drop-zeroes", "misdirect-zeroes", "misdirect-discard"}

// Lies lists every lie.
func Lies() []Lie {
	return []Lie{IgnoreFlush, IgnoreFUA, MisdirectWrite, DropWrite, ReturnOldData, DropZeroes, MisdirectZeroes, MisdirectDiscard}
}

func (l Lie) String() string {
	if int(l) < len(lieNames) {
		return lieNames[l]
	}
	return fmt.Sprintf("lie-%d", uint8(l))
}

// Applies reports whether the lie can be told about the command.
func (l Lie) Applies(command *nvme.Command) bool {
	switch opcode := command.Opcode(); l {
	case IgnoreFlush:
		return opcode == nvme.OpFlush
	case IgnoreFUA:
		return (opcode == nvme.OpWrite || opcode == nvme.OpWriteZeroes) && command.FUA()
	case MisdirectWrite, DropWrite:
		return opcode == nvme.OpWrite
	case ReturnOldData:
		return opcode == nvme.OpRead
	case DropZeroes, MisdirectZeroes:
		return opcode == nvme.OpWriteZeroes
	case MisdirectDiscard:
		return opcode == nvme.OpDatasetManagement
	}
	return false
}

func (e Execution) fails() bool { return e.Status != nvme.StatusSuccess }

// bit reports whether bit i mod 64 of a pattern is set.
func bit(pattern uint64, i int) bool { return pattern>>(uint(i)%64)&1 != 0 }
