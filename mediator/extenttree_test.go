package mediator

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
)

func TestTheTreeFindsWhatAScanWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() extent {
		return newExtent(nvme.LBA(random.IntN(2000)), nvme.Blocks(1+random.IntN(1<<random.IntN(8))), false)
	}
	var (
		tree         extentTree
		held         []*request
		hits, misses int
	)
	for range 20_000 {
		if i := random.IntN(80); i < len(held) {
			tree.remove(&held[i].fresh)
			held = slices.Delete(held, i, i+1)
		} else {
			r := new(request)
			tree.insert(&r.fresh, draw(), r)
			held = append(held, r)
		}
		e := draw()
		if found := tree.overlapping(e); found != nil {
			require.True(t, found.fresh.overlaps(e) && slices.Contains(held, found))
			hits++
		} else {
			require.False(t, slices.ContainsFunc(held, func(r *request) bool { return r.fresh.overlaps(e) }))
			misses++
		}
	}
	require.Greater(t, min(hits, misses), 5000)
}

func (n *extentNode) height() int {
	if n == nil {
		return 0
	}
	return 1 + max(n.left.height(), n.right.height())
}

func TestTheTreeStaysShallow(t *testing.T) {
	const count, mostHeight = 4096, 40
	for name, start := range map[string]func(i int) int{
		"ascending":  func(i int) int { return i },
		"descending": func(i int) int { return count - i },
		"the same":   func(int) int { return 7 },
		"strided":    func(i int) int { return i%89*count + i },
	} {
		var tree extentTree
		requests := make([]request, count)
		for i := range requests {
			tree.insert(&requests[i].fresh, newExtent(nvme.LBA(start(i)), 1, false), &requests[i])
		}
		require.LessOrEqual(t, tree.root.height(), mostHeight, name)
		// Taking out the root joins the two largest subtrees.
		for range count / 2 {
			tree.remove(tree.root)
		}
		require.LessOrEqual(t, tree.root.height(), mostHeight, name)
	}
}
