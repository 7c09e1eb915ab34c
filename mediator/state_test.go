package mediator

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

func backingBytes[T any](elements []T) int {
	var one T
	return cap(elements) * int(unsafe.Sizeof(one))
}

// linkBytes is the part of a request that is its place in the list and the tree.
const linkBytes = 2*unsafe.Sizeof(new(request)) + unsafe.Sizeof(extentNode{})

// stateBytes adds up the abstract state: the version, the slots, and the pending requests
// with their grants and tokens. The list pages, which are the device's to read, are apart,
// and so are the indexes, which say nothing new.
func (m *Mediator) stateBytes() int {
	total := int(unsafe.Sizeof(m.version)+unsafe.Sizeof(m.slots)) + backingBytes(m.slots.all)
	for _, s := range m.slots.all {
		total += backingBytes(s.listPages) + backingBytes(s.listMemory)
	}
	for r := range m.pending.all {
		total += int(unsafe.Sizeof(*r)-linkBytes) + backingBytes(r.grant.pages) + backingBytes(r.grant.mappings)
	}
	return total
}

func stateBytesWith(t *testing.T, capacity nvme.Blocks, depth, requests, pagesEach int) int {
	controller, err := model.New(model.Config{Capacity: capacity})
	require.NoError(t, err)
	m, err := Open(Config{Bus: controller, Limits: Limits{Depth: depth}})
	require.NoError(t, err)
	port, buffer := m.Attach(), Buffer{Segments: [][]byte{device.NewPages(pagesEach)}}
	for i := range requests {
		require.NoError(t, m.Submit(Request{ID: driver.RequestID(i + 1), Op: driver.Write, Blocks: nvme.Blocks(8 * pagesEach), Buffer: buffer}, port))
	}
	return m.stateBytes()
}

func TestTheAbstractStateDoesNotGrowWithTheDisk(t *testing.T) {
	for _, c := range []struct{ depth, requests, pagesEach int }{{1, 1, 1}, {16, 16, 1}, {64, 256, 1}, {64, 256, 32}} {
		small := stateBytesWith(t, 1<<20, c.depth, c.requests, c.pagesEach)
		require.Equal(t, small, stateBytesWith(t, 1<<48, c.depth, c.requests, c.pagesEach))
		require.Less(t, small, 128+256*c.depth+(256+16*c.pagesEach)*c.requests)
		t.Logf("depth %d, %d pending of %d KiB: %d bytes", c.depth, c.requests, 4*c.pagesEach, small)
	}
	t.Logf("each request's links in the indexes: %d bytes", linkBytes)
	t.Logf("each driver's history of tokens: %d bytes", unsafe.Sizeof(tokenHistory{}))
}
