package direct

import (
	"bytes"
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
)

// Pattern is test data that a drive can neither compress nor share between blocks. Each block
// starts with its LBA and with Execution, a number that tells this use of the drive from earlier ones.
type Pattern struct {
	Execution  uint64
	BlockBytes int
}

// Fill writes the blocks from lba on.
func (p Pattern) Fill(data []byte, lba nvme.LBA) {
	for ; len(data) > 0; data, lba = data[p.BlockBytes:], lba+1 {
		binary.LittleEndian.PutUint64(data, p.Execution)
		binary.LittleEndian.PutUint64(data[8:], uint64(lba))
		noise := choice.Seed(p.Execution ^ uint64(lba))
		for i := 16; i < p.BlockBytes; i += 8 {
			binary.LittleEndian.PutUint64(data[i:], noise.Uint64())
		}
	}
}

// FirstWrong returns the first of the blocks from lba on that is not as Fill makes it.
func (p Pattern) FirstWrong(data []byte, lba nvme.LBA) (nvme.LBA, bool) {
	want := make([]byte, p.BlockBytes)
	for ; len(data) > 0; data, lba = data[p.BlockBytes:], lba+1 {
		if p.Fill(want, lba); !bytes.HasPrefix(data, want) {
			return lba, true
		}
	}
	return 0, false
}
