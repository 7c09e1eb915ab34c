package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

var manual = model.Config{Manual: true, AtomicBlocks: 2, Capacity: 1 << 48, Deallocated: nvme.DeallocatedOnes}

func failing(pattern uint64) model.Execution {
	return model.Execution{Status: nvme.StatusWriteFault, Pattern: pattern}
}

func lying(lie model.Lie) model.Execution { return model.Execution{Lie: lie} }

// Each case starts from a durable "abcd". Scenario files rely on these meanings.
func TestEffects(t *testing.T) {
	for _, test := range []struct {
		name, want string
		act        func(*rig)
	}{
		{"failed atomic write, lost", "abcd", func(r *rig) { r.run(r.write(0, "WX"), failing(0b10)) }},
		{"failed atomic write, whole", "WXcd", func(r *rig) { r.run(r.write(0, "WX"), failing(0b01)) }},
		{"failed long write", "aXcZ", func(r *rig) { r.run(r.write(0, "WXYZ"), failing(0b1010)) }},
		{"torn block", "a?cZ", func(r *rig) { r.run(r.write(0, "WXYZ"), failing(1<<63|0b1010)) }},
		{"failed zeroes", ".b.d", func(r *rig) { r.run(r.command(nvme.OpWriteZeroes, 0, 4), failing(0b0101)) }},
		{"whole namespace zeroed", "....", func(r *rig) { r.do(with(r.command(nvme.OpWriteZeroes, 9, 1), 12, 1<<23|1<<25)) }},
		{"discard", "#b##", func(r *rig) { r.run(r.discard(nvme.Range{Blocks: 4}), model.Execution{Pattern: 0b10}) }},
		{"huge discard", "ab##", func(r *rig) {
			r.run(r.discard(nvme.Range{LBA: 2, Blocks: 1<<32 - 1}), model.Execution{Pattern: 0xaaaa})
		}},
		{"copy", "abab", func(r *rig) {
			clear(r.page)
			r.page[16] = 1
			r.do(r.command(nvme.OpCopy, 2, 1))
		}},
		{"misdirected", "aWcd", func(r *rig) { r.run(r.write(0, "W"), lying(model.MisdirectWrite)) }},
		{"dropped", "abcd", func(r *rig) { r.run(r.write(0, "W"), lying(model.DropWrite)) }},
		{"data is read late", "Xbcd", func(r *rig) { r.submit(1, r.write(0, "W")); r.write(0, "X"); r.Complete(1) }},
		{"destaged early", "Wbcd", func(r *rig) { r.run(r.write(0, "W"), model.Execution{Pattern: 1}); r.PowerCut(0, 0) }},
		{"later write survives", "aXcd", func(r *rig) { r.do(r.write(0, "W")); r.do(r.write(1, "X")); r.PowerCut(0b10, 0) }},
		{"FUA orders nothing", "aXcd", func(r *rig) { r.do(r.write(0, "W")); r.do(forced(r.write(1, "X"))); r.PowerCut(0, 0) }},
		{"older never wins", "WYcd", func(r *rig) { r.do(r.write(0, "WX")); r.do(forced(r.write(1, "Y"))); r.PowerCut(1, 0) }},
		{"FUA read", "aXcd", func(r *rig) { r.do(r.write(0, "WX")); r.do(forced(r.command(nvme.OpRead, 1, 1))); r.PowerCut(0, 0) }},
		{"flush covers no more than it must", "Wbcd", func(r *rig) {
			r.do(r.write(0, "W"))
			r.submit(1, r.write(1, "X"))
			r.Execute(1, model.Execution{})
			r.submit(2, r.flush())
			r.Complete(1)
			r.Complete(2)
			r.PowerCut(0, 0)
		}},
		{"failed flush", "aXcd", func(r *rig) {
			r.do(r.write(0, "W"))
			r.do(r.write(1, "X"))
			r.run(r.flush(), failing(0b10))
			r.PowerCut(0, 0)
		}},
		{"torn by the cut", "WbYd", func(r *rig) { r.submit(1, r.write(0, "W")); r.submit(2, r.write(0, "WXYZ")); r.PowerCut(0, 0b1010) }},
		{"reset drops", "abcd", func(r *rig) { r.submit(1, r.write(0, "W")); r.reset() }},
		{"reset is no flush", "abcd", func(r *rig) { r.do(r.write(0, "W")); r.reset(); r.PowerCut(0, 0) }},
		{"lingers", "Wbcd", func(r *rig) { r.submit(1, r.write(0, "W")); r.Linger(1, model.Execution{}); r.reset() }},
		{"fatal", "abcd", func(r *rig) { r.submit(1, r.write(0, "W")); r.Fail(); r.Execute(1, model.Execution{}); r.Complete(1) }},
	} {
		r := newRig(t, manual)
		r.do(forced(r.write(0, "abcd")))
		test.act(r)
		assert.Equal(t, test.want, r.media(0, 4), test.name)
	}
}

func TestReads(t *testing.T) {
	r := newRig(t, manual)
	r.do(r.write(0, "abc"))
	r.do(r.write(1, "XY"))
	for want, how := range map[string]model.Execution{"aXY": {}, "a-Y": failing(0b101), ".bc": lying(model.ReturnOldData)} {
		r.write(0, "---")
		assert.Equal(t, how.Status, r.run(r.command(nvme.OpRead, 0, 3), how))
		assert.Equal(t, want, spell(r.page[:3*blockBytes]))
	}
	r.do(r.command(nvme.OpWriteUncorrectable, 1, 1))
	for _, opcode := range []nvme.Opcode{nvme.OpRead, nvme.OpVerify, nvme.OpCompare} {
		r.do(r.command(opcode, 0, 1))
		assert.Equal(t, nvme.StatusUnrecoveredRead, r.run(r.command(opcode, 0, 2), model.Execution{}))
	}
	assert.Equal(t, nvme.StatusMiscompare, r.run(r.command(nvme.OpCompare, 2, 1), model.Execution{}))
}

func TestIOMMU(t *testing.T) {
	r := newRig(t, manual)
	readOnly, err := r.Map(device.NewPages(2), device.Read)
	require.NoError(t, err)
	assert.Error(t, r.Unmap(readOnly+device.PageBytes))
	expectFault := func(opcode nvme.Opcode, access device.Access) {
		command := r.command(opcode, 0, 1)
		command.SetPRP1(nvme.IOVA(readOnly))
		assert.Equal(t, nvme.StatusTransferError, r.run(command, model.Execution{}))
		fault, _ := r.TakeDMAFault()
		assert.Equal(t, model.DMAFault{Address: readOnly, Access: access}, fault)
	}
	expectFault(nvme.OpRead, device.Write)
	require.NoError(t, r.Unmap(readOnly))
	_, err = r.Map(device.NewPages(2), device.Read)
	require.NoError(t, err)
	expectFault(nvme.OpWrite, device.Read)
	_, err = r.Map(r.page[1:], device.Read)
	assert.Error(t, err)
}

func TestCompletionsWaitForRoom(t *testing.T) {
	r := newRig(t, model.Config{QueueEntries: 2})
	for id := range nvme.CommandID(5) {
		r.Post(id, nvme.StatusInternal)
	}
	var ids []nvme.CommandID
	for completion, more := r.host.Poll(); more; completion, more = r.host.Poll() {
		ids = append(ids, completion.ID())
	}
	assert.Equal(t, []nvme.CommandID{0, 1, 2, 3, 4}, ids)
}

func TestHealthLogAndCacheFeature(t *testing.T) {
	r := newRig(t, manual)
	r.do(r.write(0, "a"))
	var reply [nvme.IdentifyBytes]byte
	for _, command := range []*nvme.Command{
		r.command(nvme.AdminSetFeatures, nvme.FeatureWriteCache, 1),
		r.command(nvme.AdminGetLogPage, 127<<16|2, 1),
	} {
		completion, err := r.host.Admin(*command, &reply)
		require.NoError(t, err)
		require.Equal(t, nvme.StatusSuccess, completion.Status())
	}
	assert.EqualValues(t, 1, reply[80])
	r.do(r.write(1, "b"))
	r.PowerCut(0, 0)
	assert.Equal(t, "ab", r.media(0, 2))
}

func TestBadConfig(t *testing.T) {
	for field, config := range map[string]model.Config{
		"BlockBytes": {BlockBytes: 520}, "Capacity": {Capacity: 1<<48 + 1}, "MaxTransferPages": {MaxTransferPages: 1},
		"QueueEntries": {QueueEntries: 1}, "DoorbellStride": {DoorbellStride: 16}, "ReadyPolls": {ReadyPolls: -1},
	} {
		_, err := model.New(config)
		assert.ErrorContains(t, err, field)
	}
}

// request does what a mediator does for one request of 8 blocks.
func (r *rig) request(command *nvme.Command, i int) {
	address, _ := r.Map(r.page, device.Read|device.Write)
	command.SetPRP1(nvme.IOVA(address))
	command.SetLBA(nvme.LBA(i * 37 % 128 * 8))
	r.host.Submit(command)
	if completion, arrived := r.host.Poll(); !arrived || completion.Status() != nvme.StatusSuccess || r.Unmap(address) != nil {
		r.t.Fatal("the request failed")
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	r := newRig(t, model.Config{Scatter: 1})
	write := r.write(0, "abcdefgh")
	assert.Zero(t, testing.AllocsPerRun(1, func() {
		for i := range 20000 {
			r.request(write, i)
		}
	}))
}

func BenchmarkRequest(b *testing.B) {
	for _, opcode := range []nvme.Opcode{nvme.OpWrite, nvme.OpRead} {
		b.Run(opcode.String(), func(b *testing.B) {
			r := newRig(b, model.Config{})
			write, command := r.write(0, "abcdefgh"), forced(r.command(opcode, 0, 8))
			for i := range 128 {
				r.request(write, i)
			}
			for i := 0; b.Loop(); i++ {
				r.request(command, i)
			}
		})
	}
}

func BenchmarkRenewAndOpen(b *testing.B) {
	r := newRig(b, model.Config{})
	for b.Loop() {
		r.renew(model.Config{})
	}
}
