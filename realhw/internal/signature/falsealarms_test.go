package signature

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/direct"
)

// generated is a drive of any size, whose pages are made as they are read.
type generated func(page []byte, offset int64)

func (g generated) ReadAt(page []byte, offset int64) (int, error) {
	g(page, offset)
	return len(page), nil
}

// shortMagics are those that turn up by chance, with their offsets in a drive of the usual size.
var shortMagics = []struct {
	offset int
	magic  string
}{
	{510, "\x55\xaa"}, {508, "\xda\xbe"}, {0, "ER"}, {0, "HM"}, {88, "CS"}, {54, "FAT"},
	{1080, "\x53\xef"}, {1030, "44"}, {size - 4096 + 6, "44"}, {1024, "H+"}, {1024, "HX"}, {1024, "BD"},
	{1040, "\x7f\x13"}, {1040, "\x13\x8f"}, {1040, "\x68\x24"}, {1048, "\x5a\x4d"}, {1048, "\x4d\x5a"},
	{size - 512, "JM"}, {size - 512, "\x55\xaa"}, {size - 512 + 96, "\x00\x00\x00\x2f"}, {4096, "\xfe\xed\xba\xbe"},
}

func TestADriveOfOneByteHoldsNothing(t *testing.T) {
	for value := range 256 {
		drive := bytes.Repeat([]byte{byte(value)}, size)
		assert.Empty(t, namesOn(t, bytes.NewReader(drive), size), value)
	}
	for _, sizeBytes := range []int64{0, 1, 511, 4097} {
		assert.Empty(t, namesOn(t, bytes.NewReader(make([]byte, sizeBytes)), sizeBytes))
	}
}

func TestRandomDrivesHoldNothing(t *testing.T) {
	noise := rand.NewChaCha8([32]byte{})
	drive := generated(func(page []byte, _ int64) { noise.Read(page) })
	for range 200 {
		sizeBytes := 512 * (1 + int64(noise.Uint64()>>(28+noise.Uint64()%36)))
		require.Empty(t, namesOn(t, strict{drive}, sizeBytes), sizeBytes)
	}
}

func TestAShortMagicAmidNoiseIsNothing(t *testing.T) {
	noise, drive := rand.NewChaCha8([32]byte{}), make([]byte, size)
	for _, c := range shortMagics {
		for range 20 {
			noise.Read(drive[:8192])
			noise.Read(drive[size-8192:])
			copy(drive[c.offset:], c.magic)
			require.Empty(t, namesOn(t, bytes.NewReader(drive), size), "%q at %d", c.magic, c.offset)
		}
	}
}

// The blocks that Doorbell writes begin with an execution's number, a request's
// and an LBA. Any of them may come to equal a short magic, with zeros around it.
func TestWhatDoorbellLeavesIsNothing(t *testing.T) {
	for _, c := range shortMagics {
		number := uint64(binary.LittleEndian.Uint16([]byte(c.magic)))
		for _, execution := range []uint64{1 << 32, number << 32, number<<48 | 1<<32} {
			for _, blockBytes := range []int{512, 4096} {
				pattern := direct.Pattern{Execution: execution, BlockBytes: blockBytes}
				guards := generated(func(page []byte, offset int64) { pattern.Fill(page, nvme.LBA(offset/int64(blockBytes))) })
				require.Empty(t, namesOn(t, guards, 8<<20), "%+v", pattern)
			}

			// The simulator's clients repeat this stamp through a block.
			stamp, err := binary.Append([]byte("doorbell"), binary.LittleEndian, []uint64{execution, number, number})
			require.NoError(t, err)
			require.Empty(t, namesOn(t, bytes.NewReader(bytes.Repeat(stamp, size/len(stamp))), size), "%x", stamp)
		}
	}
}
