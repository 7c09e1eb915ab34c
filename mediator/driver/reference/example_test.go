package reference_test

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

type transcript struct{}

func (transcript) Observe(id driver.RequestID) { fmt.Println("observe request", id) }

func (transcript) Propose(p *driver.Proposal) {
	c := &p.Command
	fmt.Printf("propose %v of %d blocks at %d in slot %d, FUA %t\n", c.Opcode(), c.Blocks(), c.LBA(), c.ID(), c.FUA())
}

// A rejected proposal is tried again with a fresh observation.
func ExampleNew() {
	d, buffer := reference.New(), []nvme.IOVA{0x8000}
	d.Handle(&driver.Hello{BlockBytes: 512, MaxTransfer: 8, TrustFUA: true, ListPages: [][]nvme.IOVA{{0x1000}, {0x2000}}}, transcript{})
	d.Handle(&driver.Dispatch{Request: 7, Op: driver.Write, LBA: 100, Blocks: 8, Durable: true}, transcript{})
	d.Handle(&driver.Observation{Request: 7, Token: driver.Token{1}, FreeSlots: 0b11, AllFUA: true, Pages: buffer}, transcript{})
	d.Handle(&driver.Verdict{Request: 7, Token: driver.Token{1}, Reason: driver.Stale}, transcript{})
	d.Handle(&driver.Observation{Request: 7, Token: driver.Token{2}, FreeSlots: 0b10, AllFUA: true, Pages: buffer}, transcript{})
	// Output:
	// observe request 7
	// propose write of 8 blocks at 100 in slot 0, FUA true
	// observe request 7
	// propose write of 8 blocks at 100 in slot 1, FUA true
}
