package powercut

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

const smallestArea = drive.MinWindowBlocks - 2*drive.GuardBlocks

func eachLayout(visit func(adapter.Geometry, fence.Window, *layout)) {
	for _, blockBytes := range []int{512, 4096} {
		for _, atomic := range []nvme.Blocks{1, 2, 8, 64, 150, 1 << 16} {
			for _, longest := range []nvme.Blocks{2, 16, 8192} {
				for _, blocks := range []nvme.Blocks{smallestArea, 1 << 40} {
					g, area := adapter.Geometry{BlockBytes: blockBytes, AtomicBlocks: atomic, MaxTransfer: longest}, fence.Window{First: 71, Blocks: blocks}
					visit(g, area, newLayout(g, area))
				}
			}
		}
	}
}

func TestALayoutTilesItsArea(t *testing.T) {
	eachLayout(func(g adapter.Geometry, area fence.Window, l *layout) {
		var parts []fence.Window
		for region := range regions {
			for i := range regionCells {
				require.LessOrEqual(t, l.cell(region, i).Blocks, g.MaxTransfer)
				parts = append(parts, l.cell(region, i), l.settledBlock(region, i))
			}
		}
		next := area.First
		for _, part := range append(parts, l.fresh, l.history) {
			require.True(t, part.First == next && area.Holds(part.First, part.Blocks), "%+v in %+v: %+v", g, area, part)
			next = part.End()
		}
		assert.Equal(t, area.End()-1, next, "the health note is last")
		if g.AtomicBlocks < min(g.MaxTransfer, 200) {
			for _, size := range []nvme.Blocks{g.AtomicBlocks, g.AtomicBlocks + 1} {
				assert.True(t, slices.ContainsFunc(l.cells[:], func(c fence.Window) bool { return c.Blocks == size }), "%+v has no cell of %d", g, size)
			}
		}
	})
}

// A record that a user has is verified by a later Doorbell, so a change here needs a new recordVersion.
func TestTheFormatOfVersion2IsFixed(t *testing.T) {
	sum := sha256.New()
	eachLayout(func(_ adapter.Geometry, _ fence.Window, l *layout) { fmt.Fprintln(sum, *l) })
	data := make([]byte, 2*512)
	stamp{7 << 32, 9, 100}.fill(data, 512)
	sum.Write(data)
	h := header{7 << 32, recordVersion, 3, 0xabcdef}
	assert.EqualValues(t, uint64(0x7_93abcdef), h.requestID())
	assert.Equal(t, h, parseHeader(h.requestID()))
	assert.Equal(t, "66d1e58397c485c5", fmt.Sprintf("%.8x", sum.Sum(nil)))
}

func TestARecordOfALaterVersionIsRefused(t *testing.T) {
	var flush nvme.Command
	_, err := new(Record).addSent(header{execution: 7 << 32, version: recordVersion + 1}.requestID(), flush)
	assert.ErrorContains(t, err, "the record has version 3")
}
