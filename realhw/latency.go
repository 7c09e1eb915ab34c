package realhw

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/realhw/internal/direct"
)

const latencySamples = 200

// timedOps are done in turn, on one page after another.
var timedOps = [...]driver.Op{driver.Write, driver.Flush, driver.Read}

// timedCommand does one of them, and returns when it has ended.
type timedCommand func(op driver.Op, lba nvme.LBA, page []byte) error

// timeCommands times commands of 4 KiB, one at a time: through the bare adapter, whose
// one buffer stays mapped, and through the mediator, which maps each request's.
func (b *bench) timeCommands() error {
	err := b.withDisk(b.field, func(disk *direct.Disk) (err error) {
		b.drive.Latency, err = b.sample(func(op driver.Op, lba nvme.LBA, page []byte) error {
			switch op {
			case driver.Write:
				return disk.Write(lba, page)
			case driver.Read:
				return disk.Read(lba, page)
			}
			return disk.Flush()
		})
		return err
	})
	if err != nil || !b.goesOn() {
		return err
	}
	m, err := mediator.Open(mediator.Config{
		Bus: b.fence, Clock: b.clock, Namespace: b.Namespace, Limits: mediator.Limits{Depth: 1, CommandTimeout: conformanceTimeout},
	})
	if err != nil {
		return fmt.Errorf("timing commands: %w", err)
	}
	b.drive.MediatedLatency, err = b.sample(b.mediatedBy(m))
	return errors.Join(err, m.Close())
}

func (b *bench) mediatedBy(m *mediator.Mediator) timedCommand {
	port := m.Attach()
	host, id := mediator.NewHost(port, reference.New()), driver.RequestID(0)
	return func(op driver.Op, lba nvme.LBA, page []byte) error {
		id++
		request := mediator.Request{ID: id, Op: op}
		if op.MovesData() {
			request.LBA, request.Blocks, request.Buffer.Segments = lba, nvme.Blocks(len(page)/b.geometry.BlockBytes), [][]byte{page}
		}
		err := m.Submit(request, port)
		for err == nil && !b.fence.Shut() {
			_, err = host.Step()
			err = cmp.Or(err, m.Poll())
			if result, ended := m.Collect(); ended && result.Outcome == mediator.OK {
				return nil
			} else if ended {
				err = errors.Join(fmt.Errorf("a mediated %v ended %v", op, result.Outcome), err)
			}
		}
		return cmp.Or(err, errors.New("the fence refused a command"))
	}
}

func (b *bench) sample(do timedCommand) (latencies []Latency, err error) {
	page := device.NewPages(1)
	pattern := direct.Pattern{Execution: newExecution(), BlockBytes: b.geometry.BlockBytes}
	var took [len(timedOps)][]time.Duration
	for i := range latencySamples {
		lba := b.field.First + nvme.LBA(i*len(page)/b.geometry.BlockBytes)
		pattern.Fill(page, lba)
		for kind, op := range timedOps {
			started := b.clock.Now()
			if err := do(op, lba, page); b.meter.Capped {
				return nil, nil
			} else if err != nil {
				return nil, fmt.Errorf("timing commands: %w", err)
			}
			took[kind] = append(took[kind], b.clock.Now()-started)
		}
	}
	for kind, op := range timedOps {
		slices.Sort(took[kind])
		at := func(percent int) float64 {
			return float64(took[kind][(latencySamples*percent+99)/100-1]) / float64(time.Microsecond)
		}
		latencies = append(latencies, Latency{op.String(), latencySamples, at(50), at(90), at(99), at(100)})
	}
	return latencies, nil
}
