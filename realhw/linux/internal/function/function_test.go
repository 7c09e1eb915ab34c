package function

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

const registersAt, vectorsAt = 0xc000_0000, 0xd000_0000

func newEnabled(t *testing.T, config model.Config, msiOnly bool) *Function {
	controller, err := model.New(config)
	require.NoError(t, err)
	f := New(controller, 3, msiOnly)
	f.WriteConfig(registersBAR, 4, registersAt)
	f.WriteConfig(vectorsBAR, 4, vectorsAt)
	f.WriteConfig(commandAt, 2, decodesMemory|mastersBus)
	return f
}

func takeAll(f *Function) (messages []Message) {
	for message, ok := f.TakeMessage(); ok; message, ok = f.TakeMessage() {
		messages = append(messages, message)
	}
	return messages
}

func TestTheBARCoversEveryDoorbell(t *testing.T) {
	for stride, sizeBytes := range map[int]uint32{0: 16 << 10, 10: 32 << 10, 15: 1 << 20} {
		f := newEnabled(t, model.Config{DoorbellStride: stride}, false)
		f.WriteConfig(registersBAR, 4, ^uint32(0))
		assert.Equal(t, -sizeBytes, f.ReadConfig(registersBAR, 4))
	}
}

func TestRegistersAnswerOnlyWhileDecoded(t *testing.T) {
	f := newEnabled(t, model.Config{}, false)
	f.WriteConfig(8, 4, 0)
	assert.EqualValues(t, 0x01080200, f.ReadConfig(8, 4), "the class cannot be written")
	f.WriteMemory(registersAt+nvme.RegASQ, 8, 0x1_2345_6000)
	assert.EqualValues(t, 0x1_2345_6000, f.ReadMemory(registersAt+nvme.RegASQ, 8))
	assert.EqualValues(t, 0x45, f.ReadMemory(registersAt+nvme.RegASQ+2, 1))
	f.WriteConfig(commandAt, 2, 0)
	assert.EqualValues(t, 0xffffffff, f.ReadMemory(registersAt+nvme.RegASQ, 4))
}

func TestAMaskedVectorStaysPending(t *testing.T) {
	f := newEnabled(t, model.Config{}, false)
	f.Raise(1)
	f.WriteConfig(msixAt+controlWord, 2, msixEnabled|msixMasked)
	f.WriteMemory(vectorsAt+2*16, 8, 0xfee0_1000)
	f.WriteMemory(vectorsAt+2*16+8, 8, 0x41)
	f.Raise(0)
	f.Raise(2)
	assert.Empty(t, takeAll(f))
	assert.EqualValues(t, 0b101, f.ReadMemory(vectorsAt+pendingAt, 8))
	f.WriteConfig(msixAt+controlWord, 2, msixEnabled)
	assert.Equal(t, []Message{{0xfee0_1000, 0x41}}, takeAll(f))
	assert.EqualValues(t, 0b001, f.ReadMemory(vectorsAt+pendingAt, 8))
}

func TestMSIHasOneMessageForAll(t *testing.T) {
	f := newEnabled(t, model.Config{}, true)
	assert.Zero(t, f.ReadConfig(msiAt+1, 1), "no capability follows")
	f.WriteConfig(msiAt+4, 4, 0xfee0_0000)
	f.WriteConfig(msiAt+12, 2, 0x22)
	f.WriteConfig(msiAt+controlWord, 2, msiEnabled)
	f.Raise(0)
	f.Raise(2)
	assert.Equal(t, []Message{{0xfee0_0000, 0x22}}, takeAll(f))
	f.WriteConfig(commandAt, 2, decodesMemory)
	f.Raise(0)
	assert.Empty(t, takeAll(f), "an interrupt is DMA too")
}
