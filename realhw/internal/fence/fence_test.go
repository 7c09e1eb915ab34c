package fence

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

var queueMemory = []nvme.IOVA{adminCommands, adminCompletions, ioCommands, ioCompletions, protected}

func (r *fixture) legalCommands() []nvme.Command {
	return []nvme.Command{
		command(nvme.OpFlush, 0), ranged(nvme.OpWrite, first, 1), ranged(nvme.OpRead, first, 1),
		ranged(nvme.OpWriteZeroes, first, 1), r.discard(lists, nvme.Range{LBA: first, Blocks: 1}),
	}
}

func TestOnlyFiveOpcodesPass(t *testing.T) {
	r := newFixture(t)
	for _, c := range r.legalCommands() {
		r.passes(c)
	}
	for opcode := range 256 {
		if !slices.Contains([]int{0, 1, 2, 8, 9}, opcode) {
			r.refuses(ranged(nvme.Opcode(opcode), first, 1), "is not read, write")
		}
	}
}

func TestEachUnknownBitIsRefused(t *testing.T) {
	r := newFixture(t)
	for _, legal := range r.legalCommands() {
		for bit := 8; bit < 512; bit++ {
			if c := legal; !isKnownBit(c[0], bit) {
				c[bit/8] ^= 1 << (bit % 8)
				r.refuses(c, "unknown bits")
			}
		}
	}
}

func TestOnlyOneNamespacePasses(t *testing.T) {
	r := newFixture(t)
	for _, c := range r.legalCommands() {
		for _, namespace := range []nvme.Namespace{0, 2, 1<<16 | 1, nvme.AllNamespaces} {
			c.SetNamespace(namespace)
			r.refuses(c, "for namespace")
		}
	}
	r.Policy = Policy{}
	r.refuses(nvme.Command{}, "for namespace")
}

func TestWindowEdges(t *testing.T) {
	r := newFixture(t)
	inside := nvme.Range{LBA: first + 5, Blocks: 1}
	commandsFor := func(edge nvme.Range) []nvme.Command {
		return []nvme.Command{
			ranged(nvme.OpRead, edge.LBA, edge.Blocks), ranged(nvme.OpWrite, edge.LBA, edge.Blocks), ranged(nvme.OpWriteZeroes, edge.LBA, edge.Blocks),
			r.discard(lists, edge, inside), r.discard(lists+nvme.PageBytes, append(slices.Repeat([]nvme.Range{inside}, 255), edge)...),
		}
	}
	for _, edge := range []nvme.Range{{LBA: first, Blocks: 8}, {LBA: end - 8, Blocks: 8}, {LBA: end - 1, Blocks: 1}} {
		for _, c := range commandsFor(edge) {
			r.passes(c)
		}
	}
	for _, edge := range []nvme.Range{
		{LBA: first - 1, Blocks: 1}, {LBA: first - 1, Blocks: 8}, {LBA: end - 7, Blocks: 8}, {LBA: end, Blocks: 1}, {LBA: 1<<32 + first, Blocks: 1},
		{LBA: math.MaxUint64, Blocks: 1}, {LBA: math.MaxUint64, Blocks: first + 2}, {LBA: first, Blocks: 1 << 16},
	} {
		for _, c := range commandsFor(edge) {
			r.refuses(c, "leaves the window")
		}
	}
	r.refuses(r.discard(lists, nvme.Range{LBA: first, Blocks: nvme.MaxRangeBlocks}), "leaves the window")
	r.refuses(r.discard(lists, nvme.Range{LBA: first}), "leaves the window")
	r.refuses(r.discard(lists, nvme.Range{LBA: first, Blocks: 1, Attributes: 1}), "attributes")
}

func TestAWindowThatIsOnlyReadable(t *testing.T) {
	r := newFixture(t)
	r.Policy.Writable = Window{}
	for _, c := range r.legalCommands() {
		if c.Opcode() == nvme.OpRead || c.Opcode() == nvme.OpFlush {
			r.passes(c)
		} else {
			r.refuses(c, "leaves the window")
		}
	}
}

func TestNoPRPNamesAQueue(t *testing.T) {
	r := newFixture(t)
	const lastTwo, second = lists + nvme.PageBytes - 16, lists + nvme.PageBytes
	for _, opcode := range []nvme.Opcode{nvme.OpRead, nvme.OpWrite} {
		for _, place := range []func(page nvme.IOVA) nvme.Command{
			func(page nvme.IOVA) nvme.Command { return transfer(opcode, 1, page, 0) },
			func(page nvme.IOVA) nvme.Command { return transfer(opcode, 1, page+4092, data) },
			func(page nvme.IOVA) nvme.Command { return transfer(opcode, 1, data+4, page) },
			func(page nvme.IOVA) nvme.Command { return transfer(opcode, 2, data, page) },
			func(page nvme.IOVA) nvme.Command {
				r.putPRPs(lastTwo, data, page)
				return transfer(opcode, 3, data, lastTwo)
			},
			func(page nvme.IOVA) nvme.Command {
				r.putPRPs(lastTwo, data, second, data, page)
				return transfer(opcode, 4, data, lastTwo)
			},
			func(page nvme.IOVA) nvme.Command {
				r.putPRPs(lists, append(slices.Repeat([]nvme.IOVA{data}, 511), second, data, page)...)
				return transfer(opcode, 514, data, lists)
			},
		} {
			r.passes(place(data))
			r.refuses(place(unmapped), "unmapped")
			for _, queue := range queueMemory {
				r.refuses(place(queue), "queue memory")
			}
		}
	}
}

func TestListsLieWhereTheDeviceCannotChangeThem(t *testing.T) {
	r := newFixture(t)
	const last = lists + nvme.PageBytes - 8
	legal := nvme.Range{LBA: first, Blocks: 1}
	for at, why := range map[nvme.IOVA]string{data: "can only read", lists + 4: "not aligned", ioCommands + 2048: "queue memory"} {
		r.putPRPs(at, data, data)
		r.refuses(transfer(nvme.OpRead, 3, data, at), why)
		r.refuses(r.discard(at, legal), why)
	}
	r.refuses(r.discard(last-8, legal, legal), "within one page")
	for next, why := range map[nvme.IOVA]string{data: "can only read", last: "middle of a page", ioCommands: "queue memory", unmapped: "unmapped"} {
		r.putPRPs(last, next)
		r.refuses(transfer(nvme.OpRead, 3, data, last), why)
	}
	r.refuses(transfer(nvme.OpRead, 2, data, data+8), "has an offset")
	r.passes(transfer(nvme.OpRead, 1, data, 0))
	require.NoError(t, r.Unmap(device.IOVA(data)))
	r.refuses(transfer(nvme.OpRead, 1, data, 0), "unmapped")
}

// A bus may give the address of a queue that is gone to a buffer.
func TestProtectionEndsAtAReset(t *testing.T) {
	r := newFixture(t)
	require.False(t, r.admin(command(nvme.AdminIdentify, protected)))
	r.restart()
	require.True(t, r.admin(command(nvme.AdminIdentify, protected)))
}

func TestAdminCommands(t *testing.T) {
	r := newFixture(t)
	expect := func(c nvme.Command, passes bool) {
		t.Helper()
		require.Equal(t, passes, r.admin(c), "%x", c)
		r.reset()
	}
	// Format NVM is 80h, Sanitize 84h, firmware 10h and 11h, namespaces 0Dh and 15h.
	for opcode := range 256 {
		expect(command(nvme.Opcode(opcode), data), slices.Contains([]int{0x00, 0x02, 0x04, 0x06}, opcode))
		expect(command(nvme.Opcode(opcode), 0), slices.Contains([]int{0x00, 0x04, 0x0a}, opcode))
	}
	for _, feature := range []uint32{nvme.FeatureQueues, nvme.FeatureQueues | 1<<31, nvme.FeatureWriteCache, 0x84} {
		c := command(nvme.AdminSetFeatures, 0)
		c.SetDword(10, feature)
		expect(c, feature == nvme.FeatureQueues)
	}
	for _, queue := range queueMemory {
		expect(command(nvme.AdminIdentify, queue), false)
		expect(command(nvme.AdminGetLogPage, queue), false)
	}
	twoPages, fused := command(nvme.AdminGetLogPage, data), command(nvme.AdminIdentify, data)
	twoPages.SetPRP2(data)
	fused[1] = 1
	expect(twoPages, false)
	expect(fused, false)
}

func TestQueuesAreWhereTheFenceLooks(t *testing.T) {
	r := newFixture(t)
	require.False(t, r.admin(create(nvme.AdminCreateSQ, lists)))
	r.refusedFor("only one")
	for dword, value := range map[int]uint32{10: 7<<16 | 2, 11: 0} {
		r.restart()
		c := create(nvme.AdminCreateSQ, ioCommands)
		c.SetDword(dword, value)
		require.False(t, r.admin(c))
		r.refusedFor("only one contiguous")
	}
	flush := command(nvme.OpFlush, 0)
	for address, why := range map[nvme.IOVA]string{data: "only to read", unmapped: "only to read", lists + 64: "inside a page"} {
		r.restart()
		r.put(lists+64, flush[:])
		r.put(data, flush[:])
		require.True(t, r.admin(create(nvme.AdminCreateSQ, address)))
		r.refuses(flush, why)
	}
	r.WriteRegister(ioTail, entries)
	require.NotContains(t, r.below.registers, device.Register(ioTail))
	r.refusedFor("names entry")

	r.WriteRegister(nvme.RegCC, 0)
	r.tails[adminTail] = 0
	require.False(t, r.admin(command(nvme.AdminIdentify, data)))
	r.refusedFor("disabled")
}

func TestOtherRegisters(t *testing.T) {
	r := newFixture(t)
	const subsystemReset, memoryBuffer, secondQueue, value = 0x20, 0x50, 0x1010, 0x4e564d65
	for _, register := range []device.Register{subsystemReset, memoryBuffer, secondQueue, ioTail + 1, nvme.RegAQA, nvme.RegASQ, nvme.RegACQ + 4, nvme.RegCC} {
		r.WriteRegister(register, value)
		require.NotEqual(t, uint32(value), r.below.registers[register], "register %#x", register)
		require.True(t, r.Shut())
		r.reset()
	}
}

func TestNothingPassesAfterARefusalUntilAReset(t *testing.T) {
	r := newFixture(t)
	good := ranged(nvme.OpWrite, first, 1)
	require.False(t, r.io(good, ranged(nvme.OpWrite, 0, 1), good))
	require.False(t, r.io(good))
	require.False(t, r.admin(command(nvme.AdminIdentify, data)))
	require.EqualValues(t, 1, r.below.registers[ioTail])
	require.EqualValues(t, 1, r.meter.Refusals)
	require.EqualValues(t, 512, r.meter.WrittenBytes)
	r.reset()
	r.passes(good)
}

func TestCap(t *testing.T) {
	r := newFixture(t)
	r.meter.CapBytes = 10 * 512
	r.passes(ranged(nvme.OpWrite, first, 8))
	for _, opcode := range []nvme.Opcode{nvme.OpWrite, nvme.OpWriteZeroes} {
		require.False(t, r.io(ranged(opcode, first, 3)))
		r.reset()
	}
	r.passes(ranged(nvme.OpWriteZeroes, first, 2))
	r.passes(ranged(nvme.OpRead, first, 8))
	require.Equal(t, Meter{CapBytes: 10 * 512, WrittenBytes: 10 * 512, Capped: true}, *r.meter)
}
