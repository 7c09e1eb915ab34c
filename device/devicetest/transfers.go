package devicetest

import "github.com/doorbell/doorbell/device/nvme"

// prpShape is one way for PRPs to describe a transfer.
type prpShape struct {
	name string
	// The length is pages plus blocks. With neither, it is the longest allowed.
	pages  int
	blocks nvme.Blocks
	at     placement
}

// lastTwoSlots starts a list where only two entries fit before the page ends.
const lastTwoSlots = nvme.PageBytes - 2*nvme.PRPBytes

var shapes = []prpShape{
	{name: "one-block", blocks: 1},
	{name: "one-block-at-offset", blocks: 1, at: placement{dataBytes: 4}},
	{name: "one-block-across-pages", blocks: 1, at: placement{dataBytes: nvme.PageBytes - 4}},
	{name: "one-page", pages: 1},
	{name: "page-and-a-block", pages: 1, blocks: 1},
	{name: "two-pages", pages: 2},
	{name: "list-by-offset", pages: 2, at: placement{dataBytes: 512}},
	{name: "list", pages: 3},
	{name: "list-to-end-of-page", pages: 2, at: placement{dataBytes: 512, listBytes: lastTwoSlots}},
	{name: "list-chained-early", pages: 4, at: placement{listBytes: lastTwoSlots}},
	{name: "list-of-a-whole-page", pages: 1 + nvme.PRPsPerPage},
	{name: "list-chained", pages: 2 + nvme.PRPsPerPage},
	{name: "longest"},
	{name: "longest-at-offset", at: placement{dataBytes: 512}},
}

func transferCases() (cases []testCase) {
	for _, shape := range shapes {
		cases = append(cases, testCase{name: "prp-" + shape.name, clause: prpClause, run: shape.check})
	}
	return cases
}

func (p prpShape) check(h *harness) {
	blocks := h.blocksIn(p.pages*nvme.PageBytes) + p.blocks
	if blocks == 0 {
		blocks = h.geometry.MaxTransfer
	}
	if blocks > h.geometry.MaxTransfer {
		h.skip("it needs %d blocks in one transfer; the limit is %d", blocks, h.geometry.MaxTransfer)
	}
	a := h.prepare(blocks)
	a.compare(a.first, h.read(a.first, blocks, p.at))
	h.mustSucceed(a.write(a.first, blocks, p.at))
	a.verify()
}
