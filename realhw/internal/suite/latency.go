package suite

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
	"github.com/doorbell/doorbell/realhw/internal/drive"
)

const latencySamples = 200

// Timing is how long each command of one kind took, shortest first.
type Timing struct {
	Op   driver.Op
	Took []time.Duration
}

// timedCommand sends one command, and returns when it has completed.
type timedCommand func(op driver.Op, lba nvme.LBA, page []byte) error

// TimeCommands times commands of 4 KiB, one at a time: through the bare adapter, whose one buffer stays mapped,
// and through the mediator, which maps each request's. A list is empty if the cap on bytes written cut it short.
func TimeCommands(d *drive.Drive) (bare, mediated []Timing, err error) {
	err = d.WithDisk(d.TestArea, func(disk *direct.Disk) (err error) {
		bare, err = sample(d, func(op driver.Op, lba nvme.LBA, page []byte) error {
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
	if err != nil || !d.CanContinue() {
		return bare, nil, err
	}
	m, err := mediator.Open(mediator.Config{
		Bus: d.Fence, Clock: d.Clock, Namespace: d.Geometry.Namespace, Limits: mediator.Limits{Depth: 1, CommandTimeout: CommandTimeout},
	})
	if err != nil {
		return bare, nil, fmt.Errorf("timing commands: %w", err)
	}
	mediated, err = sample(d, throughMediator(d, m))
	return bare, mediated, errors.Join(err, m.Close())
}

func throughMediator(d *drive.Drive, m *mediator.Mediator) timedCommand {
	port := m.Attach()
	host, id := mediator.NewHost(port, reference.New()), driver.RequestID(0)
	return func(op driver.Op, lba nvme.LBA, page []byte) error {
		id++
		request := mediator.Request{ID: id, Op: op}
		if op.MovesData() {
			request.LBA, request.Blocks, request.Buffer.Segments = lba, nvme.Blocks(len(page)/d.Geometry.BlockBytes), [][]byte{page}
		}
		err := m.Submit(request, port)
		for err == nil && !d.Fence.Shut() {
			_, err = host.Step()
			err = cmp.Or(err, m.Poll())
			if result, ended := m.Collect(); ended && result.Outcome == mediator.OK {
				return nil
			} else if ended {
				err = errors.Join(fmt.Errorf("a %v through the mediator ended as %v", op, result.Outcome), err)
			}
		}
		return cmp.Or(err, errors.New("the fence refused a command"))
	}
}

// sample writes, flushes and reads one page after another.
func sample(d *drive.Drive, send timedCommand) ([]Timing, error) {
	page, pattern := device.NewPages(1), d.NewPattern()
	timings := []Timing{{Op: driver.Write}, {Op: driver.Flush}, {Op: driver.Read}}
	for i := range latencySamples {
		lba := d.TestArea.First + nvme.LBA(i*len(page)/pattern.BlockBytes)
		pattern.Fill(page, lba)
		for kind, timing := range timings {
			started := d.Clock.Now()
			if err := send(timing.Op, lba, page); d.Meter.Capped {
				return nil, nil
			} else if err != nil {
				return nil, fmt.Errorf("timing commands: %w", err)
			}
			timings[kind].Took = append(timing.Took, d.Clock.Now()-started)
		}
	}
	for _, timing := range timings {
		slices.Sort(timing.Took)
	}
	return timings, nil
}
