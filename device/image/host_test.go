package image

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	page  = device.PageBytes
	depth = 64
)

// host drives a device of page-sized blocks. A command's id is also the number of its page of memory.
type host struct {
	*adapter.Adapter
	t       testing.TB
	device  *Device
	memory  []byte
	address nvme.IOVA
}

func newHost(t testing.TB, d *Device) *host {
	h := &host{t: t, device: d, memory: device.NewPages(depth)}
	var err error
	h.Adapter, err = adapter.Open(d, device.SystemClock(), adapter.Config{Depth: depth})
	require.NoError(t, err)
	address, err := d.Map(h.memory, device.Read|device.Write)
	require.NoError(t, err)
	h.address = nvme.IOVA(address)
	return h
}

func (h *host) page(id nvme.CommandID) []byte { return h.memory[int(id)*page:][:page] }

func (h *host) command(id nvme.CommandID, opcode nvme.Opcode, lba nvme.LBA) *nvme.Command {
	command := new(nvme.Command)
	command.SetID(id)
	command.SetOpcode(opcode)
	command.SetNamespace(1)
	command.SetLBA(lba)
	command.SetPRP1(h.address + nvme.IOVA(id)*page)
	return command
}

func (h *host) read(id nvme.CommandID, lba nvme.LBA) *nvme.Command {
	return h.command(id, nvme.OpRead, lba)
}

func (h *host) write(id nvme.CommandID, lba nvme.LBA, value byte) *nvme.Command {
	copy(h.page(id), filled(value))
	return h.command(id, nvme.OpWrite, lba)
}

func (h *host) flush(id nvme.CommandID) *nvme.Command { return h.command(id, nvme.OpFlush, 0) }

func (h *host) discard(id nvme.CommandID, ranges ...nvme.Range) *nvme.Command {
	list := h.page(id)[:0]
	for _, each := range ranges {
		list = nvme.AppendRange(list, each)
	}
	command := h.command(id, nvme.OpDatasetManagement, 0)
	command.SetRanges(len(ranges))
	command.SetDeallocate(true)
	return command
}

func withFUA(command *nvme.Command) *nvme.Command {
	command.SetFUA(true)
	return command
}

func filled(value byte) []byte { return bytes.Repeat([]byte{value}, page) }

// next sleeps until there is a completion, so it hangs if an interrupt is lost.
func (h *host) next() nvme.Completion {
	for {
		if completion, arrived := h.Poll(); arrived {
			return completion
		}
		<-h.device.Interrupts()
	}
}

func (h *host) run(command *nvme.Command) nvme.Status {
	h.Submit(command)
	return h.next().Status()
}

func (h *host) succeed(commands ...*nvme.Command) {
	h.t.Helper()
	for _, command := range commands {
		require.Equal(h.t, nvme.StatusSuccess, h.run(command))
	}
}

// completed returns the ids of the completions that are there now, all of which must be successes.
func (h *host) completed() (ids []nvme.CommandID) {
	h.t.Helper()
	for completion, arrived := h.Poll(); arrived; completion, arrived = h.Poll() {
		require.Equal(h.t, nvme.StatusSuccess, completion.Status())
		ids = append(ids, completion.ID())
	}
	return ids
}
