package devicetest

import "github.com/doorbell/doorbell/device/nvme"

// shape is one way for PRPs to describe a transfer.
type shape struct {
	name string
	// The length is pages plus blocks. With neither, it is the longest allowed.
	pages  int
	blocks nvme.Blocks
	at     placement
}

// lastTwoSlots starts a list where only two entries fit before the page ends.
const lastTwoSlots = nvme.PageBytes - 2*nvme.PRPBytes

var shapes = []shape{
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
		cases = append(cases, testCase{name: "prp-" + shape.name, run: shape.check})
	}
	return cases
}

func (h shape) check(s *session) error {
	blocks := s.blocksIn(h.pages*nvme.PageBytes) + h.blocks
	if blocks == 0 {
		blocks = s.geometry.MaxTransfer
	}
	if blocks > s.geometry.MaxTransfer {
		return skip("it needs %d blocks in one transfer; the limit is %d", blocks, s.geometry.MaxTransfer)
	}
	a, err := s.prepare(blocks)
	if err != nil {
		return err
	}
	if err := a.verifyRead(a.first, blocks, h.at); err != nil {
		return err
	}
	return a.demandAndVerify(a.write(a.first, blocks, h.at))
}
