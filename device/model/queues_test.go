package model_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

// bareHost has no adapter and no IOMMU, so that it can make several queues and break the rules.
// Submission queue n lies in page 2n of its memory, and completion queue n in the next.
type bareHost struct {
	*model.Controller
	t            *testing.T
	memory       []byte
	tails, heads [4]int

	fetched    []model.Job
	ended      []string
	interrupts []uint16
	breaches   []model.Breach
}

const (
	memoryAt    = 0x10_0000
	dataAt      = memoryAt + 8*device.PageBytes
	ringEntries = 8

	adminAbort, adminEventRequest nvme.Opcode = 0x08, 0x0c
)

func newBareHost(t *testing.T, config model.Config) *bareHost {
	config.Manual, config.IOQueues = true, 3
	controller, err := model.New(config)
	require.NoError(t, err)
	h := &bareHost{Controller: controller, t: t, memory: device.NewPages(12)}
	h.SetMemory([]model.Region{{Address: memoryAt, Memory: h.memory}})
	h.Watch(model.Watcher{
		Fetched:   func(j model.Job) { h.fetched = append(h.fetched, j) },
		Completed: func(_ model.Job, status nvme.Status) { h.ended = append(h.ended, status.String()) },
		Dropped:   func(model.Job) { h.ended = append(h.ended, "dropped") },
		Interrupt: func(vector uint16) { h.interrupts = append(h.interrupts, vector) },
		Breach:    func(b model.Breach) { h.breaches = append(h.breaches, b) },
	})
	h.restart()
	return h
}

func (h *bareHost) restart() {
	h.WriteRegister(nvme.RegCC, 0)
	require.Zero(h.t, h.ReadRegister(nvme.RegCSTS))
	clear(h.memory)
	h.tails, h.heads = [4]int{}, [4]int{}
	h.WriteRegister(nvme.RegAQA, (ringEntries-1)*0x10001)
	h.WriteRegister(nvme.RegASQ, memoryAt)
	h.WriteRegister(nvme.RegACQ, memoryAt+device.PageBytes)
	h.WriteRegister(nvme.RegCC, nvme.CCEntrySizes|nvme.CCEnable)
	require.EqualValues(h.t, nvme.CSTSReady, h.ReadRegister(nvme.RegCSTS))
}

func tailDoorbell(queue int) device.Register { return device.Register(nvme.RegDoorbells + 8*queue) }

func (h *bareHost) data() []byte { return h.memory[dataAt-memoryAt:] }

func newCommand(opcode nvme.Opcode, id nvme.CommandID, dwords ...uint32) *nvme.Command {
	command := new(nvme.Command)
	command.SetOpcode(opcode)
	command.SetID(id)
	command.SetNamespace(1)
	command.SetPRP1(dataAt)
	command.SetPRP2(dataAt + device.PageBytes)
	for i, value := range dwords {
		command.SetDword(10+i, value)
	}
	return command
}

// submit returns the command's ticket.
func (h *bareHost) submit(queue int, command *nvme.Command) model.Ticket {
	copy(h.memory[2*queue*device.PageBytes+h.tails[queue]%ringEntries*nvme.CommandBytes:], command[:])
	h.tails[queue]++
	h.WriteRegister(tailDoorbell(queue), uint32(h.tails[queue]%ringEntries))
	return h.fetched[len(h.fetched)-1].Ticket
}

func (h *bareHost) poll(queue int) (nvme.Completion, bool) {
	completion := nvme.Completion(h.memory[(2*queue+1)*device.PageBytes+h.heads[queue]%ringEntries*nvme.CompletionBytes:])
	if completion.Phase() != (h.heads[queue]/ringEntries%2 == 0) {
		return nvme.Completion{}, false
	}
	h.heads[queue]++
	h.WriteRegister(tailDoorbell(queue)+4, uint32(h.heads[queue]%ringEntries))
	return completion, true
}

func (h *bareHost) next(queue int) nvme.Completion {
	h.t.Helper()
	completion, arrived := h.poll(queue)
	require.True(h.t, arrived)
	return completion
}

func (h *bareHost) admin(opcode nvme.Opcode, dwords ...uint32) nvme.Completion {
	h.t.Helper()
	h.submit(0, newCommand(opcode, 500, dwords...))
	return h.next(0)
}

func (h *bareHost) create(opcode nvme.Opcode, queue int, dword11 uint32) nvme.Status {
	command := newCommand(opcode, 500, (ringEntries-1)<<16|uint32(queue), dword11|nvme.QueueContiguous)
	if command.SetPRP1(nvme.IOVA(memoryAt + 2*queue*device.PageBytes)); opcode == nvme.AdminCreateCQ {
		command.SetPRP1(command.PRP1() + device.PageBytes)
	}
	h.submit(0, command)
	return h.next(0).Status()
}

// createPair gives the queue the vector with its own number.
func (h *bareHost) createPair(queue int) {
	const interrupts = 2
	require.Zero(h.t, h.create(nvme.AdminCreateCQ, queue, uint32(queue)<<16|interrupts))
	require.Zero(h.t, h.create(nvme.AdminCreateSQ, queue, uint32(queue)<<16))
}

func TestQueuesHaveTheirOwnIDsAndVectors(t *testing.T) {
	h := newBareHost(t, model.Config{})
	assert.EqualValues(t, 0x20002, h.admin(nvme.AdminSetFeatures, nvme.FeatureQueues, 0x90009).Result())
	h.createPair(1)
	h.createPair(2)
	require.Zero(t, h.create(nvme.AdminCreateSQ, 3, 2<<16), "it shares the completions of queue 2")
	assert.Equal(t, nvme.StatusInvalidQueueID, h.create(nvme.AdminCreateCQ, 4, 0))
	assert.EqualValues(t, 0x108, h.create(nvme.AdminCreateCQ, 3, 4<<16|2))

	h.interrupts = nil
	tickets := []model.Ticket{h.submit(1, newCommand(nvme.OpRead, 7)), h.submit(2, newCommand(nvme.OpRead, 7)), h.submit(3, newCommand(nvme.OpRead, 7))}
	require.True(t, h.ExecuteTicket(tickets[2], model.Execution{Status: nvme.StatusInternal, DoNotRetry: true}))
	assert.False(t, h.ExecuteTicket(tickets[2], model.Execution{}))
	require.True(t, h.CompleteTicket(tickets[2]) && h.CompleteTicket(tickets[0]))
	failed := h.next(2)
	assert.True(t, failed.SQID() == 3 && failed.SQHead() == 1 && failed.Status() == nvme.StatusInternal && failed.DoNotRetry())
	assert.EqualValues(t, 1, h.next(1).SQID())
	assert.Equal(t, []uint16{2, 1}, h.interrupts)

	assert.Zero(t, h.admin(nvme.AdminDeleteSQ, 3).Status())
	assert.Equal(t, nvme.StatusInvalidDeletion, h.admin(nvme.AdminDeleteCQ, 2).Status())
	assert.Zero(t, h.admin(nvme.AdminDeleteSQ, 2).Status())
	assert.False(t, h.CompleteTicket(tickets[1]), "it went with its queue")
	assert.Contains(t, h.ended, "dropped")
	assert.Zero(t, h.admin(nvme.AdminDeleteCQ, 2).Status())
	h.WriteRegister(tailDoorbell(2)+4, 1)
	assert.Len(t, h.ended, len(h.fetched))
	assert.Empty(t, h.breaches)
}

func TestAMaskedInterruptWaits(t *testing.T) {
	const mask, unmask = 0x0c, 0x10
	h := newBareHost(t, model.Config{})
	h.WriteRegister(mask, 1)
	h.admin(nvme.AdminGetFeatures, nvme.FeatureQueues)
	assert.Empty(t, h.interrupts)
	h.WriteRegister(unmask, 1)
	assert.Equal(t, []uint16{0}, h.interrupts)
}

func TestAbortEndsOnlyACommandThatHasNotExecuted(t *testing.T) {
	h := newBareHost(t, model.Config{})
	h.createPair(1)
	h.createPair(2)
	copy(h.data(), "lost")
	h.submit(2, newCommand(nvme.OpWrite, 5))
	h.ExecuteTicket(h.submit(1, newCommand(nvme.OpFlush, 5)), model.Execution{})
	assert.EqualValues(t, 1, h.admin(adminAbort, 5<<16|1).Result())
	assert.EqualValues(t, 0, h.admin(adminAbort, 5<<16|2).Result())
	aborted := h.next(2)
	assert.True(t, aborted.Status() == nvme.StatusAborted && !aborted.DoNotRetry())
	assert.Equal(t, nvme.StatusInvalidField, h.admin(adminAbort, 5<<16|3).Status())
	block := make([]byte, blockBytes)
	h.ReadMedia(0, block)
	assert.Equal(t, ".", blocksAsText(block))
}

func TestAnEventIsReportedOnceUntilItsLogIsRead(t *testing.T) {
	const readErrors, retainEvent, badValue = 15<<16 | 1, 1 << 15, 0x010100
	h := newBareHost(t, model.Config{})
	h.createPair(1)
	for id := range nvme.CommandID(5) {
		h.submit(0, newCommand(adminEventRequest, id))
	}
	assert.EqualValues(t, 0x105, h.next(0).Status(), "the fifth is one too many")
	isReported := func() bool {
		h.WriteRegister(tailDoorbell(1), ringEntries)
		completion, arrived := h.poll(0)
		return arrived && completion.Result() == badValue
	}
	assert.True(t, isReported())
	assert.False(t, isReported())
	h.admin(nvme.AdminGetLogPage, readErrors|retainEvent)
	assert.False(t, isReported())
	h.admin(nvme.AdminGetLogPage, readErrors)
	assert.True(t, isReported())

	h.admin(nvme.AdminSetFeatures, 0x0b, 2)
	h.submit(0, newCommand(nvme.AdminSetFeatures, 9, 0x04, 280))
	assert.EqualValues(t, 0x020101, h.next(0).Result(), "the temperature is past its new threshold")
	h.next(0)
	h.admin(nvme.AdminGetLogPage, 2)
	assert.EqualValues(t, 2, h.data()[0])
}

func TestFeaturesLastUntilAReset(t *testing.T) {
	const selectDefault = 1 << 8
	h := newBareHost(t, model.Config{})
	for _, f := range []struct{ id, which, initial, changed uint32 }{
		{0x01, 0, 7, 0x01020303}, {0x02, 0, 0, 0x20}, {0x04, 0, 343, 330}, {0x04, 1 << 20, 0, 273}, {0x05, 0, 0, 50},
		{0x06, 0, 1, 0}, {0x08, 0, 0, 0x0a04}, {0x09, 2, 2, 0x10002}, {0x0a, 0, 0, 1}, {0x0b, 0, 0, 0x103},
	} {
		require.Zero(t, h.admin(nvme.AdminSetFeatures, f.id, f.which|f.changed).Status(), f)
		assert.Equal(t, f.changed, h.admin(nvme.AdminGetFeatures, f.id, f.which).Result(), f)
		assert.Equal(t, f.initial, h.admin(nvme.AdminGetFeatures, f.id|selectDefault, f.which).Result(), f)
		h.restart()
		assert.Equal(t, f.initial, h.admin(nvme.AdminGetFeatures, f.id, f.which).Result(), f)
	}
	for _, refused := range [][]uint32{{0x03, 0}, {0xff, 0}, {0x02, 1}, {0x04, 1 << 16}, {0x09, 4}, {0x06 | 1<<31, 1}} {
		completion := h.admin(nvme.AdminSetFeatures, refused...)
		assert.True(t, completion.Status() != nvme.StatusSuccess && completion.DoNotRetry(), refused)
	}
}

func TestTheErrorLogHasTheLatestFailures(t *testing.T) {
	le, h := binary.LittleEndian, newBareHost(t, model.Config{})
	h.createPair(1)
	for i := range uint32(20) {
		ticket := h.submit(1, newCommand(nvme.OpRead, nvme.CommandID(i), 100+i))
		require.True(t, h.ExecuteTicket(ticket, model.Execution{Status: nvme.StatusUnrecoveredRead}) && h.CompleteTicket(ticket))
		h.next(1)
	}
	h.PowerCut(0, 0)
	h.restart()
	require.Zero(t, h.admin(nvme.AdminGetLogPage, 15<<16|1, 0, 15*64).Status())
	oldest := h.data()
	assert.Equal(t, []uint64{5, 1, 4, 0x281 << 1, 104},
		[]uint64{le.Uint64(oldest), uint64(le.Uint16(oldest[8:])), uint64(le.Uint16(oldest[10:])), uint64(le.Uint16(oldest[12:])), le.Uint64(oldest[16:])})
	h.admin(nvme.AdminGetLogPage, 127<<16|2)
	assert.Equal(t, []uint64{20, 20}, []uint64{le.Uint64(h.data()[160:]), le.Uint64(h.data()[176:])})
	assert.Equal(t, nvme.StatusInvalidField, h.admin(nvme.AdminGetLogPage, 2, 0, 516).Status())
	assert.Equal(t, nvme.StatusInvalidField, h.admin(nvme.AdminGetLogPage, 2, 0xffff).Status())
}

func TestAShutdownTakesAsLongAsAStart(t *testing.T) {
	const normalShutdown, occurring, complete = 1 << 14, 1 << 2, 2 << 2
	for reads, want := range []string{".", "a"} {
		d := newDevice(t, model.Config{Manual: true, ReadyPolls: 2})
		d.succeed(d.write(0, "a"))
		d.WriteRegister(nvme.RegCC, nvme.CCEntrySizes|nvme.CCEnable|normalShutdown)
		for _, status := range []uint32{occurring, complete}[:1+reads] {
			assert.Equal(t, nvme.CSTSReady|status, d.ReadRegister(nvme.RegCSTS))
		}
		d.PowerCut(0, 0)
		assert.Equal(t, want, d.media(0, 1))
	}
}

func TestACommandThatItLacksIsRefused(t *testing.T) {
	h := newBareHost(t, model.Config{Lacks: nvme.HasWriteZeroes})
	h.createPair(1)
	h.admin(nvme.AdminIdentify, nvme.CNSController)
	assert.Equal(t, nvme.HasDatasetManagement, nvme.DecodeController((*[nvme.IdentifyBytes]byte)(h.data())).Commands&(nvme.HasWriteZeroes|nvme.HasDatasetManagement))
	h.CompleteTicket(h.submit(1, newCommand(nvme.OpWriteZeroes, 1)))
	assert.Equal(t, nvme.StatusInvalidOpcode, h.next(1).Status())
}

func TestEachBreachIsReported(t *testing.T) {
	read := func(h *bareHost, blocks uint32, first, second nvme.IOVA) {
		command := newCommand(nvme.OpRead, 1, 0, 0, blocks-1)
		command.SetPRP1(first)
		command.SetPRP2(second)
		h.CompleteTicket(h.submit(1, command))
	}
	flush := func(h *bareHost, id nvme.CommandID) model.Ticket { return h.submit(1, newCommand(nvme.OpFlush, id)) }
	for _, test := range []struct {
		kind   model.BreachKind
		detail string
		commit func(*bareHost)
	}{
		{model.IDInUse, "id 3 is already in use in queue 1", func(h *bareHost) { flush(h, 3); flush(h, 3) }},
		{model.IDInUse, "id 7 is already", func(h *bareHost) {
			for id := range nvme.CommandID(ringEntries) {
				h.CompleteTicket(flush(h, id)) // the last finds no room
			}
			flush(h, 7)
		}},
		{model.IDInUse, "in queue 0", func(h *bareHost) { h.submit(0, newCommand(adminEventRequest, 500)); h.admin(nvme.AdminIdentify) }},
		{model.BadPRP, "PRP1 0x108002", func(h *bareHost) { read(h, 1, dataAt+2, 0) }},
		{model.BadPRP, "PRP2 0x108200", func(h *bareHost) { read(h, 9, dataAt, dataAt+512) }},
		{model.NoMemory, "leads to 0x0,", func(h *bareHost) { read(h, 9, dataAt, 0) }},
		{model.NoMemory, "leads to 0x10c000,", func(h *bareHost) { read(h, 1, memoryAt+nvme.IOVA(len(h.memory)), 0) }},
		{model.NoMemory, "an entry of queue 1", func(h *bareHost) { h.SetMemory(nil); h.WriteRegister(tailDoorbell(1), 1) }},
		{model.BadDoorbell, "its tail was set to 8", func(h *bareHost) { h.WriteRegister(tailDoorbell(1), ringEntries) }},
		{model.BadDoorbell, "its head was set to 8", func(h *bareHost) { h.WriteRegister(tailDoorbell(1)+4, ringEntries) }},
		{model.BadDoorbell, "past its tail", func(h *bareHost) { h.WriteRegister(tailDoorbell(1)+4, 1) }},
		{model.BadDoorbell, "submission queue 2 does not exist", func(h *bareHost) { h.WriteRegister(tailDoorbell(2), 1) }},
		{model.BadDoorbell, "completion queue 2 does not exist", func(h *bareHost) { h.WriteRegister(tailDoorbell(2)+4, 1) }},
		{model.BadDoorbell, "not the doorbell of any queue", func(h *bareHost) { h.WriteRegister(tailDoorbell(4), 1) }},
		{model.BadDoorbell, "overruns its head", func(h *bareHost) {
			for id := range nvme.CommandID(ringEntries) {
				flush(h, id)
			}
		}},
		{model.BadStart, "before CSTS.RDY had fallen", func(h *bareHost) { h.WriteRegister(nvme.RegCC, 0); h.WriteRegister(nvme.RegCC, nvme.CCEnable) }},
	} {
		h := newBareHost(t, model.Config{})
		h.createPair(1)
		test.commit(h)
		if assert.Len(t, h.breaches, 1, test.detail) {
			assert.Equal(t, test.kind, h.breaches[0].Kind)
			assert.Contains(t, h.breaches[0].Detail, test.detail)
		}
	}
}

func TestTheAdapterCommitsNoBreach(t *testing.T) {
	d := newDevice(t, model.Config{QueueEntries: 2})
	d.Watch(model.Watcher{Breach: func(b model.Breach) { t.Error(b.Detail) }})
	for i := range 20 {
		if d.request(d.write(0, "abcdefgh"), i); i%7 == 0 {
			d.reset()
		}
	}
}
