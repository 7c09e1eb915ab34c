package compare

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// bareCommand goes through the adapter alone, with a buffer that stays mapped.
func bareCommand(b *testing.B, opcode nvme.Opcode) func() {
	disk, err := model.New(model.Config{})
	require.NoError(b, err)
	controller, err := adapter.Open(disk, device.SystemClock(), adapter.Config{})
	require.NoError(b, err)
	address, err := disk.Map(device.NewPages(1), device.Read|device.Write)
	require.NoError(b, err)
	return func() {
		var c nvme.Command
		c.SetOpcode(opcode)
		if c.SetNamespace(1); opcode != nvme.OpFlush {
			c.SetBlocks(pageBlocks)
			c.SetPRP1(nvme.IOVA(address))
		}
		controller.Submit(&c)
		if completion, ok := controller.Poll(); !ok || completion.Status() != nvme.StatusSuccess {
			b.Fatal("the command failed")
		}
	}
}

// mediatedCommand has the defaults: the system's clock, crypto/rand, and the log in memory.
func mediatedCommand(b *testing.B, op driver.Op) func() {
	disk, err := model.New(model.Config{})
	require.NoError(b, err)
	m, err := mediator.Open(mediator.Config{Bus: disk, Limits: mediator.Limits{Depth: 1}})
	require.NoError(b, err)
	port := m.Attach()
	host, request := mediator.NewHost(port, reference.New()), mediator.Request{Op: op}
	if op.MovesData() {
		request.Blocks, request.Buffer.Segments = pageBlocks, [][]byte{device.NewPages(1)}
	}
	return func() {
		request.ID++
		for err := m.Submit(request, port); err == nil; {
			if _, err = host.Step(); err == nil {
				err = m.Poll()
			}
			if result, ended := m.Collect(); ended && result.Outcome == mediator.OK {
				return
			} else if ended {
				break
			}
		}
		b.Fatal("the request failed")
	}
}

// BenchmarkLatency takes turns between a batch of bare commands and one of mediated ones, on
// the model. Its figures are the medians of those batches, so that being descheduled does not count.
func BenchmarkLatency(b *testing.B) {
	const batch = 100
	opcodes := map[driver.Op]nvme.Opcode{driver.Write: nvme.OpWrite, driver.Flush: nvme.OpFlush, driver.Read: nvme.OpRead}
	for _, op := range []driver.Op{driver.Write, driver.Flush, driver.Read} {
		b.Run(op.String(), func(b *testing.B) {
			commands := [...]func(){bareCommand(b, opcodes[op]), mediatedCommand(b, op)}
			var took [len(commands)][]time.Duration
			for b.Loop() {
				for i, command := range commands {
					started := time.Now()
					for range batch {
						command()
					}
					took[i] = append(took[i], time.Since(started))
				}
			}
			median := func(times []time.Duration) float64 {
				slices.Sort(times)
				return float64(times[len(times)/2]) / batch
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(took[0]), "bare-ns")
			b.ReportMetric(median(took[1]), "mediated-ns")
		})
	}
}
