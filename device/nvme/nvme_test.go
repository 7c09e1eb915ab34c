package nvme_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doorbell/doorbell/device/nvme"
)

func ExampleCommand() {
	var write nvme.Command
	write.SetOpcode(nvme.OpWrite)
	write.SetLBA(1 << 32)
	write.SetBlocks(8)
	write.SetFUA(true)
	fmt.Printf("%v %08x %08x %08x\n", write.Opcode(), write.Dword(10), write.Dword(11), write.Dword(12))
	// Output: write 00000000 00000001 40000007
}

func TestCompletionLayout(t *testing.T) {
	wire := nvme.Completion{0: 9, 8: 0x34, 9: 0x12, 10: 1, 12: 0xcd, 13: 0xab, 14: 0x03, 15: 0x05}
	var built nvme.Completion
	built.SetResult(9)
	built.SetSQHead(0x1234)
	built.SetSQID(1)
	built.SetID(0xabcd)
	built.SetPhase(true)
	built.SetStatus(nvme.StatusUnrecoveredRead)
	assert.Equal(t, wire, built)

	wire[15] |= 0xf0 // retry delay, more, do not retry
	assert.Equal(t, "9 1234 1 abcd true unrecovered-read",
		fmt.Sprintf("%x %x %x %x %v %v", wire.Result(), wire.SQHead(), wire.SQID(), wire.ID(), wire.Phase(), wire.Status()))
	assert.Equal(t, "status-0x7ff opcode-0x7c", fmt.Sprint(nvme.Status(0x7ff), nvme.Opcode(0x7c)))
}

func TestCapabilitiesLayout(t *testing.T) {
	c := nvme.Capabilities(0x0041_0022_0f01_07ff)
	assert.Equal(t, 2048, c.QueueEntries())
	assert.Equal(t, 7500*time.Millisecond, c.ReadyTimeout())
	assert.Equal(t, 8192, c.MinPageBytes())
	assert.True(t, c.NVMCommandSet())
	assert.Equal(t, []uint32{0x1010, 0x1020, 0x1030}, []uint32{c.CompletionDoorbell(0), c.SubmissionDoorbell(1), c.CompletionDoorbell(1)})
}

func TestListLayouts(t *testing.T) {
	r := nvme.Range{Attributes: 1, Blocks: 2, LBA: 3 << 32}
	wire := []byte{1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0}
	assert.Equal(t, wire, nvme.AppendRange(nil, r))
	assert.Equal(t, r, nvme.RangeAt(wire, 0))
	assert.Equal(t, wire[8:], nvme.AppendPRP(nil, 3<<32))
	assert.Equal(t, nvme.IOVA(3<<32), nvme.PRPAt(wire, 1))
}
