package main

// bug is one that was fixed in a real driver, as a change to one place in the plain one.
type bug struct {
	name, source, summary string
	right, wrong          string
}

const (
	setLBA    = "c.SetLBA(lba)"
	setBlocks = "c.SetBlocks(blocks)"
	setPRP1   = "c.SetPRP1(o.Pages[0] + nvme.IOVA(o.OffsetBytes))"
	setLater  = "setLaterPages(p, o.Pages[1:pages], d.hello.ListPages[slot])"
	propose   = "} else if r != nil {\n\t\t\tout.Propose(d.plan(r, e))"
)

var bugs = []bug{{
	"lba-32-bits", "spdk ee5b26a2d2", "narrows the LBA to 32 bits",
	setLBA, "c.SetLBA(nvme.LBA(uint32(lba)))",
}, {
	"count-off-by-one", "spdk ccdbd2ed51", "takes one from a block count that is made 0's-based later",
	setBlocks, "c.SetBlocks(max(blocks-1, 1))",
}, {
	"wrong-block-size", "edk2 2f34e065a3", "counts in 512-byte blocks, whatever the namespace has",
	setLBA + "\n\t" + setBlocks, "sectors := d.hello.BlockBytes / 512\nc.SetLBA(lba * nvme.LBA(sectors))\nc.SetBlocks(blocks * nvme.Blocks(sectors))",
}, {
	"list-for-two-pages", "redox drivers 13dd6ae", "builds a PRP list for a transfer of two pages",
	"if len(pages) == 1 {\n\t\tp.Command.SetPRP2(pages[0])\n\t\treturn\n\t}\n", "",
}, {
	"pages-rounded-down", "libvfn 638352e", "rounds the count of pages down",
	"nvme.PagesTouched(o.OffsetBytes, int(blocks)*d.hello.BlockBytes)", "max((o.OffsetBytes+int(blocks)*d.hello.BlockBytes)/nvme.PageBytes, 1)",
}, {
	"second-list-unfilled", "u-boot 4f510505988", "leaves the second page of a PRP list unfilled",
	setLater, setLater + "\nclear(p.Side[min(len(p.Side), nvme.PageBytes):])",
}, {
	"untranslated-address", "edk2 748cd9a680", "puts a CPU address in PRP1 of a write",
	setPRP1, setPRP1 + "\nif r.Op == driver.Write {\nc.SetPRP1(0x7f3a_5c00_0000 + nvme.IOVA(o.OffsetBytes))\n}",
}, {
	"sgl-flag", "redox drivers 55526d6", "says that its PRPs are a scatter-gather list",
	setPRP1, setPRP1 + "\nc.SetDword(0, c.Dword(0)|1<<14)",
}, {
	"ignore-transfer-limit", "Onyx 50f79669", "sends a transfer over the limit as one command",
	setLater, setLater + "\nc.SetBlocks(r.Blocks - o.Done)",
}, {
	"flush-never-sent", "spdk a5f106542d", "sends no command for a client's flush",
	propose, "} else if r != nil && r.Op != driver.Flush {\nout.Propose(d.plan(r, e))",
}, {
	"write-through-without-fua", "edk2 60cfeeb3b6", "sends a durable write with neither FUA nor a flush",
	propose, "} else if r != nil && (r.Op != driver.Write || e.Done < r.Blocks) {\nr.Durable = r.Durable && r.Op != driver.Write\nout.Propose(d.plan(r, e))",
}, {
	"range-count-not-zero-based", "nvme-cli 0841ca0e1", "gives the true count of discard ranges, where one less belongs",
	"p.Command.SetRanges(len(p.Side) / nvme.RangeBytes)", "p.Command.SetDword(10, uint32(len(p.Side)/nvme.RangeBytes))",
}, {
	"discard-length-32-bits", "spdk d565f549b9", "narrows a discard's length to 32 bits",
	"setRanges(p, lba, blocks,", "setRanges(p, lba, nvme.Blocks(uint32(blocks)),",
}, {
	"discard-to-zero", "spdk 3faf457f56", "discards blocks that it was asked to zero",
	"c.SetOpcode(opcodes[r.Op])", "if r.Op == driver.WriteZeroes {\nr.Op = driver.Discard\n}\nc.SetOpcode(opcodes[r.Op])",
}, {
	"command-id-sticks", "u-boot d6eb327828a", "uses command id 0 for ever after 65,535 commands",
	"p := &driver.Proposal{", "if d.sent > 0xffff {\nslot = 0\n}\np := &driver.Proposal{",
}}
