package model_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/internal/testclock"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

const blockBytes = 512

// rig is an open controller and one page of data. Tests spell the media as text,
// a character to a block.
type rig struct {
	*model.Controller
	t       testing.TB
	host    *adapter.Adapter
	page    []byte
	address nvme.IOVA
}

func newRig(t testing.TB, config model.Config) *rig {
	r := &rig{Controller: new(model.Controller), t: t, page: device.NewPages(1)}
	r.renew(config)
	return r
}

func (r *rig) renew(config model.Config) {
	require.NoError(r.t, r.Renew(config))
	var err error
	r.host, err = adapter.Open(r, new(testclock.Clock), adapter.Config{Depth: 4})
	require.NoError(r.t, err)
	address, err := r.Map(r.page, device.Read|device.Write)
	require.NoError(r.t, err)
	r.address = nvme.IOVA(address)
}

func (r *rig) reset() { require.NoError(r.t, errors.Join(r.host.Disable(), r.host.Enable())) }

func (r *rig) command(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks) *nvme.Command {
	command := new(nvme.Command)
	command.SetOpcode(opcode)
	command.SetNamespace(1)
	command.SetLBA(lba)
	command.SetBlocks(blocks)
	command.SetPRP1(r.address)
	return command
}

func (r *rig) write(lba nvme.LBA, text string) *nvme.Command {
	for i := range len(text) {
		copy(r.page[i*blockBytes:], bytes.Repeat([]byte{text[i]}, blockBytes))
	}
	return r.command(nvme.OpWrite, lba, nvme.Blocks(len(text)))
}

func (r *rig) flush() *nvme.Command { return r.command(nvme.OpFlush, 0, 1) }

func (r *rig) discard(ranges ...nvme.Range) *nvme.Command {
	list := r.page[:0]
	for _, each := range ranges {
		list = nvme.AppendRange(list, each)
	}
	command := r.command(nvme.OpDatasetManagement, 0, 1)
	command.SetRanges(len(ranges))
	command.SetDeallocate(true)
	return command
}

func with(command *nvme.Command, dword int, bits uint32) *nvme.Command {
	command.SetDword(dword, command.Dword(dword)|bits)
	return command
}

func forced(command *nvme.Command) *nvme.Command { return with(command, 12, nvme.FUABit) }

func (r *rig) submit(id nvme.CommandID, command *nvme.Command) {
	command.SetID(id)
	r.host.Submit(command)
}

// run needs a manual controller.
func (r *rig) run(command *nvme.Command, how model.Execution) nvme.Status {
	r.submit(99, command)
	require.True(r.t, r.Execute(99, how) && r.Complete(99))
	completion, arrived := r.host.Poll()
	require.True(r.t, arrived)
	return completion.Status()
}

func (r *rig) do(command *nvme.Command) {
	require.Equal(r.t, nvme.StatusSuccess, r.run(command, model.Execution{}))
}

func (r *rig) media(lba nvme.LBA, blocks int) string {
	data := make([]byte, blocks*blockBytes)
	r.ReadMedia(lba, data)
	return spell(data)
}

// spell shows zeros as '.', ones as '#' and a torn block as '?'.
func spell(data []byte) string {
	var text []byte
	for ; len(data) > 0; data = data[blockBytes:] {
		switch b := data[0]; {
		case bytes.Count(data[:blockBytes], data[:1]) != blockBytes:
			text = append(text, '?')
		case b == 0:
			text = append(text, '.')
		case b == 0xff:
			text = append(text, '#')
		default:
			text = append(text, b)
		}
	}
	return string(text)
}
