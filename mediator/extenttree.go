package mediator

import "github.com/doorbell/doorbell/device/nvme"

// extentTree finds the requests that overlap an extent, in logarithmic time. It is a treap: a search
// tree by start, which a heap of scrambled priorities keeps balanced. The zero tree is empty.
type extentTree struct {
	root     *extentNode
	inserted uint64
}

// extentNode is a request's place in a tree. Its extent is not empty.
type extentNode struct {
	extent
	request *request // nil while it is in no tree
	// serial orders the nodes that have the same start.
	serial, priority uint64
	// reach is the greatest end in this subtree.
	reach       nvme.LBA
	left, right *extentNode
}

func (t *extentTree) insert(n *extentNode, e extent, r *request) {
	t.inserted++
	*n = extentNode{extent: e, request: r, serial: t.inserted, priority: scramble(t.inserted)}
	t.root = t.root.with(n)
}

func (t *extentTree) remove(n *extentNode) {
	t.root = t.root.without(n)
	*n = extentNode{}
}

// overlapping returns a request that shares a block with e, or nil.
func (t *extentTree) overlapping(e extent) *request {
	for n := t.root; n != nil; {
		switch {
		case n.overlaps(e):
			return n.request
		case n.left != nil && n.left.reach > e.start:
			// One there ends late enough. If it starts too late, so do all to the right.
			n = n.left
		default:
			n = n.right
		}
	}
	return nil
}

// scramble makes consecutive numbers look random.
func scramble(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	x *= odd
	return (x ^ x>>32) * odd
}

func (n *extentNode) before(other *extentNode) bool {
	return n.start < other.start || n.start == other.start && n.serial < other.serial
}

// The methods below take a subtree, which may be nil, and return what becomes of it.

func (n *extentNode) with(added *extentNode) *extentNode {
	switch {
	case n == nil || added.priority > n.priority:
		return added.link(n.split(added))
	case added.before(n):
		return n.link(n.left.with(added), n.right)
	}
	return n.link(n.left, n.right.with(added))
}

func (n *extentNode) without(removed *extentNode) *extentNode {
	switch {
	case n == removed:
		return n.left.join(n.right)
	case removed.before(n):
		return n.link(n.left.without(removed), n.right)
	}
	return n.link(n.left, n.right.without(removed))
}

func (n *extentNode) split(at *extentNode) (before, after *extentNode) {
	switch {
	case n == nil:
		return nil, nil
	case n.before(at):
		before, after = n.right.split(at)
		return n.link(n.left, before), after
	}
	before, after = n.left.split(at)
	return before, n.link(after, n.right)
}

// join takes a subtree whose nodes all come after those of n.
func (n *extentNode) join(after *extentNode) *extentNode {
	switch {
	case n == nil:
		return after
	case after == nil:
		return n
	case n.priority > after.priority:
		return n.link(n.left, n.right.join(after))
	}
	return after.link(n.join(after.left), after.right)
}

func (n *extentNode) link(left, right *extentNode) *extentNode {
	n.left, n.right, n.reach = left, right, n.end
	if left != nil {
		n.reach = max(n.reach, left.reach)
	}
	if right != nil {
		n.reach = max(n.reach, right.reach)
	}
	return n
}
