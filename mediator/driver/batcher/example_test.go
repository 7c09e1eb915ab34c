package batcher_test

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/batcher"
)

type commands struct{}

func (commands) Observe(driver.RequestID) {}
func (commands) Propose(p *driver.Proposal) {
	fmt.Println(p.Command.Opcode(), "FUA", p.Command.FUA())
}

// A durable request ends with a flush, even where FUA would do.
func ExampleNew() {
	d, token := batcher.New(), driver.Token{1}
	for _, event := range []driver.Event{
		&driver.Hello{MaxZeroes: 8, TrustFUA: true, ListPages: [][]nvme.IOVA{{0x1000}}},
		&driver.Dispatch{Request: 1, Op: driver.WriteZeroes, Blocks: 8, Durable: true},
		&driver.Observation{Request: 1, Token: token, FreeSlots: 1, AllFUA: true},
		&driver.Verdict{Request: 1, Token: token},
		&driver.Progress{Request: 1, Done: 8},
		&driver.Observation{Request: 1, Token: token, FreeSlots: 1, Done: 8},
	} {
		d.Handle(event, commands{})
	}
	// Output:
	// write-zeroes FUA false
	// flush FUA false
}
