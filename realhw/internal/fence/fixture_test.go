package fence

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// The fixture's memory. Each address is a mapping of its own.
const (
	adminCommands nvme.IOVA = (iota + 1) << 24
	adminCompletions
	ioCommands
	ioCompletions
	protected
	lists
	data
	unmapped

	entries, listPages, dataPages = 8, 3, 4

	adminTail, ioTail = 0x1000, 0x1008
	first, end        = 1000, 11000
)

var window = Window{First: first, Blocks: end - first}

// recordingBus stands for the drive. It does nothing, and keeps what it was told.
type recordingBus struct {
	registers map[device.Register]uint32
	next      nvme.IOVA
}

func (b *recordingBus) ReadRegister(r device.Register) uint32         { return b.registers[r] }
func (b *recordingBus) WriteRegister(r device.Register, value uint32) { b.registers[r] = value }
func (b *recordingBus) Map([]byte, device.Access) (device.IOVA, error) {
	return device.IOVA(b.next), nil
}
func (b *recordingBus) Unmap(device.IOVA) error { return nil }

type fixture struct {
	*Fence
	t      *testing.T
	below  *recordingBus
	memory map[nvme.IOVA][]byte
	tails  map[device.Register]uint32
}

func newFixture(t *testing.T) *fixture {
	r := &fixture{t: t, below: &recordingBus{registers: map[device.Register]uint32{}}, memory: map[nvme.IOVA][]byte{}}
	r.Fence = New(r.below, new(Meter))
	r.Policy = Policy{Namespace: 1, BlockBytes: 512, Readable: window, Writable: window}
	r.mapAt(adminCommands, 1, device.Read)
	r.mapAt(adminCompletions, 1, device.Write)
	r.mapAt(ioCommands, 1, device.Read)
	r.mapAt(ioCompletions, 1, device.Write)
	r.mapAt(protected, 1, device.Write)
	r.mapAt(lists, listPages, device.Read)
	r.mapAt(data, dataPages, device.Read|device.Write)
	r.reset()
	return r
}

func (r *fixture) mapAt(address nvme.IOVA, pages int, access device.Access) {
	r.below.next, r.memory[address] = address, device.NewPages(pages)
	_, err := r.Map(r.memory[address], access)
	require.NoError(r.t, err)
}

// restart leaves the controller with its admin queues only.
func (r *fixture) restart() {
	r.WriteRegister(nvme.RegCC, 0)
	clear(r.below.registers)
	r.tails = map[device.Register]uint32{}
	r.WriteRegister(nvme.RegAQA, (entries-1)<<16|(entries-1))
	r.WriteRegister(nvme.RegASQ, uint32(adminCommands))
	r.WriteRegister(nvme.RegACQ, uint32(adminCompletions))
	r.WriteRegister(nvme.RegCC, nvme.CCEnable|nvme.CCEntrySizes)
}

func (r *fixture) reset() {
	r.restart()
	require.True(r.t, r.admin(create(nvme.AdminCreateCQ, ioCompletions)) && r.admin(create(nvme.AdminCreateSQ, ioCommands)))
	r.Protect(buswatch.Queue{Address: device.IOVA(protected), Entries: entries})
	r.meter.FirstRefusal = nil
}

// send rings the commands with one doorbell, and reports whether the drive was told of them all.
func (r *fixture) send(queue nvme.IOVA, doorbell device.Register, commands ...nvme.Command) bool {
	for _, c := range commands {
		copy(r.memory[queue][r.tails[doorbell]*nvme.CommandBytes:], c[:])
		r.tails[doorbell] = (r.tails[doorbell] + 1) % entries
	}
	r.WriteRegister(doorbell, r.tails[doorbell])
	return r.below.registers[doorbell] == r.tails[doorbell]
}

func (r *fixture) io(commands ...nvme.Command) bool { return r.send(ioCommands, ioTail, commands...) }
func (r *fixture) admin(c nvme.Command) bool        { return r.send(adminCommands, adminTail, c) }

func (r *fixture) passes(c nvme.Command) {
	r.t.Helper()
	require.True(r.t, r.io(c), "%x: %v", c, r.meter.FirstRefusal)
}

func (r *fixture) refuses(c nvme.Command, why string) {
	r.t.Helper()
	require.False(r.t, r.io(c), "%x", c)
	r.refusedFor(why)
}

func (r *fixture) refusedFor(why string) {
	r.t.Helper()
	require.ErrorContains(r.t, r.meter.FirstRefusal, why)
	require.True(r.t, r.Shut())
	r.reset()
}

func (r *fixture) put(address nvme.IOVA, bytes []byte) {
	copy(r.memory[address>>24<<24][address&(1<<24-1):], bytes)
}

func (r *fixture) putPRPs(address nvme.IOVA, pages ...nvme.IOVA) {
	for i, page := range pages {
		r.put(address+nvme.IOVA(i*nvme.PRPBytes), nvme.AppendPRP(nil, page))
	}
}

func (r *fixture) discard(at nvme.IOVA, ranges ...nvme.Range) nvme.Command {
	var list []byte
	for _, one := range ranges {
		list = nvme.AppendRange(list, one)
	}
	r.put(at, list)
	c := command(nvme.OpDatasetManagement, at)
	c.SetRanges(len(ranges))
	c.SetDeallocate(true)
	return c
}

func command(opcode nvme.Opcode, prp1 nvme.IOVA) (c nvme.Command) {
	c.SetOpcode(opcode)
	c.SetNamespace(1)
	c.SetPRP1(prp1)
	return c
}

func ranged(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks) nvme.Command {
	c := command(opcode, data)
	if opcode == nvme.OpWriteZeroes {
		c.SetPRP1(0)
	}
	c.SetLBA(lba)
	c.SetBlocks(blocks)
	return c
}

func transfer(opcode nvme.Opcode, pages nvme.Blocks, prp1, prp2 nvme.IOVA) nvme.Command {
	c := ranged(opcode, first, pages*8)
	c.SetPRP1(prp1)
	c.SetPRP2(prp2)
	return c
}

func create(opcode nvme.Opcode, address nvme.IOVA) nvme.Command {
	c := command(opcode, address)
	c.SetDword(10, (entries-1)<<16|1)
	c.SetDword(11, nvme.QueueContiguous)
	return c
}
