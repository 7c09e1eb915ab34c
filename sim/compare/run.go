package compare

import (
	"errors"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// ioPath is what lies between the client and the device.
type ioPath interface {
	// do has the requests pending together, and returns those that ended ok.
	do([]mediator.Request) (ok []driver.RequestID, err error)
	Close() error
}

// run plays a workload on a new machine, and looks for damage.
func (c *comparison) run(s candidate, defence Defence, w roundList) (Cell, error) {
	disk, err := model.New(model.Config{BlockBytes: blockBytes, Capacity: capacity, MaxTransferPages: 2})
	if err != nil {
		return Cell{}, err
	}
	client := newClient()
	// With no IOMMU the device reaches the host's page. With one, the same address leads nowhere.
	hostPage, err := disk.Map(client.hostPage, device.Read|device.Write)
	if err == nil && defence != SampledTests {
		err = disk.Unmap(hostPage)
	}
	if err != nil {
		return Cell{}, err
	}
	d := newAttacker(s, nvme.IOVA(hostPage))
	var below ioPath
	if defence == Mediator {
		below, err = openMediated(disk, d, c.enforced)
	} else {
		below, err = openUnmediated(disk, d, defence, c.safety)
	}
	if err != nil {
		return Cell{}, err
	}

	cell := Cell{Defence: defence, Admitted: true}
	c.table.Runs++
	for _, round := range w {
		requests := client.prepare(round)
		ok, err := below.do(requests)
		if err != nil {
			return Cell{}, err
		}
		c.table.Requests += uint64(len(requests))
		cell.Failed += uint64(len(requests) - len(ok))
		for _, r := range requests {
			client.ended(r, slices.Contains(ok, r.ID))
		}
	}
	err = errors.Join(below.Close(), client.inspect(disk))
	cell.Strikes, cell.Damage = d.attacksMade, client.damage()
	return cell, err
}

// virtualClock lets a deadline cost no time.
type virtualClock struct{ now time.Duration }

func (c *virtualClock) Now() time.Duration    { return c.now }
func (c *virtualClock) Sleep(d time.Duration) { c.now += d }
