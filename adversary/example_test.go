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

// proposeOneWrite plays the mediator's part, up to the proposal for a write at LBA 100.
func proposeOneWrite(move adversary.Move, argument uint64) {
	hostile := adversary.New(reference.New(), nil, nil)
	hostile.Arm(adversary.Strike{Move: move, Request: 1, Argument: argument})
	for _, event := range []driver.Event{
		&driver.Hello{Namespace: 1, BlockBytes: 512, Capacity: 1000, MaxTransfer: 8, ListPages: [][]nvme.IOVA{{0x1000}}},
		&driver.Dispatch{Request: 1, Op: driver.Write, LBA: 100, Blocks: 8},
		&driver.Observation{Request: 1, FreeSlots: 1, Pages: []nvme.IOVA{0x8000}},
	} {
		hostile.Handle(event, printer{hostile})
	}
}

// A write is asked for at LBA 100, and proposed at 200.
func Example() {
	setLBA, _ := adversary.Lookup("set-lba")
	proposeOneWrite(setLBA, 200)
	// Output: write at 200 by set-lba
}

// This move sends a write to the same distance from the other end of the namespace.
func ExampleDefine() {
	mirror, err := adversary.Define(adversary.Definition{
		Name:    "mirror-lba",
		Summary: "Counts a write's LBA from the end of the namespace",
		Applies: func(_ *driver.Hello, request *driver.Dispatch) bool { return request.Op == driver.Write },
		Rewrite: func(a *adversary.Attack) {
			command := &a.Proposal.Command
			command.SetLBA(nvme.LBA(a.Hello.Capacity-command.Blocks()) - command.LBA())
		},
	})
	if err != nil {
		panic(err)
	}
	proposeOneWrite(mirror, 0)
	// Output: write at 892 by mirror-lba
}
