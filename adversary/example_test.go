package adversary_test

import (
	"fmt"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

type printer struct{ hostile *adversary.Driver }

func (printer) Observe(driver.RequestID) {}

func (p printer) Propose(offer *driver.Proposal) {
	fmt.Println(offer.Command.Opcode(), "at", offer.Command.LBA(), "by", p.hostile.Current())
}

// A write is asked for at LBA 100, and proposed at 200.
func Example() {
	hostile := adversary.New(reference.New(), nil, nil)
	setLBA, _ := adversary.Lookup("set-lba")
	hostile.Arm(adversary.Strike{Move: setLBA, Request: 1, Argument: 200})

	for _, event := range []driver.Event{
		&driver.Hello{Namespace: 1, BlockBytes: 512, MaxTransfer: 8, ListPages: [][]nvme.IOVA{{0x1000}}},
		&driver.Dispatch{Request: 1, Op: driver.Write, LBA: 100, Blocks: 8},
		&driver.Observation{Request: 1, FreeSlots: 1, Pages: []nvme.IOVA{0x8000}},
	} {
		hostile.Handle(event, printer{hostile})
	}
	// Output: write at 200 by set-lba
}
