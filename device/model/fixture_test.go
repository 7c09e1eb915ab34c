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

// testDevice is an open controller and one page of data. Tests write the media as text,
// a character to a block.
type testDevice struct {
	*model.Controller
	t       testing.TB
	host    *adapter.Adapter
	page    []byte
	address nvme.IOVA
}

func newDevice(t testing.TB, config model.Config) *testDevice {
	d := &testDevice{Controller: new(model.Controller), t: t, page: device.NewPages(1)}
	d.renew(config)
	return d
}

func (d *testDevice) renew(config model.Config) {
	require.NoError(d.t, d.Renew(config))
	var err error
	d.host, err = adapter.Open(d, new(testclock.Clock), adapter.Config{Depth: 4})
	require.NoError(d.t, err)
	address, err := d.Map(d.page, device.Read|device.Write)
	require.NoError(d.t, err)
	d.address = nvme.IOVA(address)
}

func (d *testDevice) reset() { require.NoError(d.t, errors.Join(d.host.Disable(), d.host.Enable())) }

func (d *testDevice) command(opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks) *nvme.Command {
	command := new(nvme.Command)
	command.SetOpcode(opcode)
	command.SetNamespace(1)
	command.SetLBA(lba)
	command.SetBlocks(blocks)
	command.SetPRP1(d.address)
	return command
}

func (d *testDevice) write(lba nvme.LBA, text string) *nvme.Command {
	for i := range len(text) {
		copy(d.page[i*blockBytes:], bytes.Repeat([]byte{text[i]}, blockBytes))
	}
	return d.command(nvme.OpWrite, lba, nvme.Blocks(len(text)))
}

func (d *testDevice) flush() *nvme.Command { return d.command(nvme.OpFlush, 0, 1) }

func (d *testDevice) discard(ranges ...nvme.Range) *nvme.Command {
	list := d.page[:0]
	for _, each := range ranges {
		list = nvme.AppendRange(list, each)
	}
	command := d.command(nvme.OpDatasetManagement, 0, 1)
	command.SetRanges(len(ranges))
	command.SetDeallocate(true)
	return command
}

func withBits(command *nvme.Command, dword int, bits uint32) *nvme.Command {
	command.SetDword(dword, command.Dword(dword)|bits)
	return command
}

func withFUA(command *nvme.Command) *nvme.Command { return withBits(command, 12, nvme.FUABit) }

func (d *testDevice) submit(id nvme.CommandID, command *nvme.Command) {
	command.SetID(id)
	d.host.Submit(command)
}

// run submits, executes and completes a command. The controller must be Manual.
func (d *testDevice) run(command *nvme.Command, how model.Execution) nvme.Status {
	d.submit(99, command)
	require.True(d.t, d.Execute(99, how) && d.Complete(99))
	completion, arrived := d.host.Poll()
	require.True(d.t, arrived)
	return completion.Status()
}

func (d *testDevice) succeed(command *nvme.Command) {
	require.Equal(d.t, nvme.StatusSuccess, d.run(command, model.Execution{}))
}

func (d *testDevice) media(lba nvme.LBA, blocks int) string {
	data := make([]byte, blocks*blockBytes)
	d.ReadMedia(lba, data)
	return blocksAsText(data)
}

// blocksAsText shows zeros as '.', ones as '#' and a torn block as '?'.
func blocksAsText(data []byte) string {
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
