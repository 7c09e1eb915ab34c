package tap

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/internal/tracebuf"
	"github.com/doorbell/doorbell/sim/trace"
)

// inertBus is a controller that does nothing, so all that the tap reports it found for itself.
type inertBus struct{ mappings device.IOVA }

func (*inertBus) ReadRegister(device.Register) uint32   { return 0 }
func (*inertBus) WriteRegister(device.Register, uint32) {}
func (*inertBus) Unmap(device.IOVA) error               { return nil }
func (b *inertBus) Map([]byte, device.Access) (device.IOVA, error) {
	b.mappings++
	return b.mappings << 32, nil
}

type noWatcher struct{}

func (noWatcher) Before(Call)          {}
func (noWatcher) After(Call)           {}
func (noWatcher) Rang(*trace.Doorbell) {}
func (noWatcher) Posted() bool         { return true }
func (noWatcher) Halted()              {}

type region struct {
	address device.IOVA
	memory  []byte
}

const (
	queueEntries       = 2
	submissionDoorbell = nvme.RegDoorbells + 8
	completionDoorbell = nvme.RegDoorbells + 12
)

// host is a tap with its I/O queues created.
type host struct {
	Tap
	tracebuf.Recorder
	t                               testing.TB
	submissions, completions, lists region
	tail                            uint32
}

func newHost(t testing.TB) *host {
	h := &host{t: t}
	h.Attach(new(inertBus), 4096, &h.Recorder, noWatcher{})
	admin := h.mapPages(1, device.Read)
	h.submissions, h.completions, h.lists = h.mapPages(1, device.Read), h.mapPages(1, device.Write), h.mapPages(2, device.Read)
	h.WriteRegister(nvme.RegAQA, 7)
	h.WriteRegister(nvme.RegASQ, uint32(admin.address))
	h.WriteRegister(nvme.RegASQ+4, uint32(admin.address>>32))
	h.WriteRegister(nvme.RegCC, nvme.CCEnable)
	for i, opcode := range []nvme.Opcode{nvme.AdminCreateCQ, nvme.AdminCreateSQ} {
		create := (*nvme.Command)(admin.memory[i*nvme.CommandBytes:])
		create.SetOpcode(opcode)
		create.SetPRP1(nvme.IOVA([]region{h.completions, h.submissions}[i].address))
		create.SetDword(10, (queueEntries-1)<<16|1)
	}
	h.WriteRegister(nvme.RegDoorbells, 2)
	h.events()
	return h
}

func (h *host) mapPages(pages int, access device.Access) region {
	memory := device.NewPages(pages)
	address, err := h.Map(memory, access)
	require.NoError(h.t, err)
	return region{address, memory}
}

// events returns those since the last call.
func (h *host) events() (events []trace.Event) {
	for _, entry := range h.Trace.Entries {
		events = append(events, entry.Event)
	}
	h.Trace.Entries = nil
	return events
}

// write rings a write of so many pages, and returns the side bytes that the tap found.
func (h *host) write(pages nvme.Blocks, list device.IOVA) []byte {
	command := (*nvme.Command)(h.submissions.memory[h.tail*nvme.CommandBytes:])
	command.SetOpcode(nvme.OpWrite)
	command.SetBlocks(pages)
	command.SetPRP2(nvme.IOVA(list))
	h.tail = (h.tail + 1) % queueEntries
	h.WriteRegister(submissionDoorbell, h.tail)
	events := h.events()
	require.Len(h.t, events, 1)
	require.Equal(h.t, trace.Command(*command), events[0].(*trace.Doorbell).Command)
	return events[0].(*trace.Doorbell).Side
}

func TestSeesARogueWriteAndNotACommit(t *testing.T) {
	h := newHost(t)
	h.Watch()
	h.write(1, 0)
	h.lists.memory[8] = 1
	h.Expect(h.lists.address, 16)
	h.completions.memory[0] = 1
	h.Compare()
	require.Empty(t, h.events())

	for _, target := range []region{h.lists, h.submissions} {
		h.Watch()
		target.memory[100] = 1
		h.Compare()
		require.Equal(t, []trace.Event{&trace.MemoryChanged{Address: trace.IOVA(target.address) + 100}}, h.events())
	}
}

func TestSeesAChangeOnEitherSideOfWhatWasCommitted(t *testing.T) {
	h := newHost(t)
	memory := h.lists.memory
	for offset := 0; offset < len(memory); offset += 7 {
		// A commit leaves bytes on both sides of the first page's end.
		clear(memory)
		h.Watch()
		memory[device.PageBytes-8], memory[device.PageBytes+3] = 1, 1
		h.Expect(h.lists.address+device.PageBytes-8, 16)
		h.Compare()
		require.Empty(t, h.events())

		memory[offset] ^= 1
		h.Compare()
		require.Equal(t, []trace.Event{&trace.MemoryChanged{Address: trace.IOVA(h.lists.address) + trace.IOVA(offset)}}, h.events())
	}
}

func TestSeesAPhantomCompletionAfterAWrap(t *testing.T) {
	h := newHost(t)
	for i := range queueEntries {
		posted := (*nvme.Completion)(h.completions.memory[i*nvme.CompletionBytes:])
		posted.SetID(nvme.CommandID(10 + i))
		posted.SetPhase(true)
	}
	for _, head := range []uint32{1, 0, 1} {
		h.WriteRegister(completionDoorbell, head)
	}
	require.Equal(t, []trace.Event{&trace.Completion{ID: 10}, &trace.Completion{ID: 11}, &trace.Completion{ID: 10, Phantom: true}}, h.events())
}

func TestFollowsListsAsTheDeviceWould(t *testing.T) {
	h := newHost(t)
	first, second := h.lists.memory[:device.PageBytes], h.mapPages(1, device.Read)
	h.events()
	copy(second.memory, "two more entries")
	chainTo := func(address device.IOVA) { binary.LittleEndian.PutUint64(first[device.PageBytes-8:], uint64(address)) }

	chainTo(second.address)
	require.Empty(t, h.write(2, h.lists.address), "PRP2 is a page")
	require.Equal(t, first, h.write(513, h.lists.address), "the last entry is a page")
	require.Equal(t, slices.Concat(first, second.memory[:16]), h.write(514, h.lists.address))

	require.NoError(t, h.Unmap(second.address))
	h.events()
	require.Equal(t, first, h.write(514, h.lists.address), "the chain leads nowhere")
	chainTo(h.lists.address + device.PageBytes - 8)
	require.Equal(t, first, h.write(514, h.lists.address), "the chain leads to itself")
}

func TestKnowsABufferByItsMemory(t *testing.T) {
	h, buffer := newHost(t), device.NewPages(3)
	h.Lend(7, buffer)
	address, err := h.Map(buffer[device.PageBytes:], device.Write)
	require.NoError(t, err)
	other := h.mapPages(1, device.Read)
	require.Equal(t, []trace.Event{
		&trace.Map{Address: trace.IOVA(address), Pages: 2, DeviceWrites: true, Request: 7, FirstPage: 1},
		&trace.Map{Address: trace.IOVA(other.address), Pages: 1, DeviceReads: true},
	}, h.events())
}

func TestADoorbellAfterAResetRingsNoCommand(t *testing.T) {
	h := newHost(t)
	h.WriteRegister(nvme.RegCC, 0)
	h.ReadRegister(nvme.RegCSTS)
	h.WriteRegister(submissionDoorbell, 1)
	require.Equal(t, []trace.Event{
		&trace.RegisterWrite{Register: nvme.RegCC}, &trace.Reset{}, &trace.Halted{},
		&trace.RegisterWrite{Register: submissionDoorbell, Value: 1},
	}, h.events())
}

// request makes the calls of one write that is refused once and then committed.
func (h *host) request(buffer []byte) {
	h.Recorder.Reset()
	h.Lend(1, buffer)
	address, _ := h.Map(buffer, device.Read)
	h.Watch()
	h.Compare()
	h.tail = (h.tail + 1) % queueEntries
	h.WriteRegister(submissionDoorbell, h.tail)
	h.WriteRegister(completionDoorbell, h.tail)
	_ = h.Unmap(address)
}

func TestRequestsAllocateNothing(t *testing.T) {
	h, buffer := newHost(t), device.NewPages(1)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 10_000 {
			h.request(buffer)
		}
	}))
}

func BenchmarkRequest(b *testing.B) {
	h, buffer := newHost(b), device.NewPages(1)
	for b.Loop() {
		h.request(buffer)
	}
}
