package elevator_test

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/elevator"
)

type order struct{ observed []driver.RequestID }

func (o *order) Observe(id driver.RequestID) { o.observed = append(o.observed, id) }
func (o *order) Propose(*driver.Proposal)    {}

// Requests that had to wait are served upwards from the head, then from the bottom.
func ExampleNew() {
	d, out := elevator.New(), new(order)
	run := func(id driver.RequestID) {
		d.Handle(&driver.Observation{Request: id, Token: driver.Token{1}, FreeSlots: 1}, out)
		d.Handle(&driver.Verdict{Request: id, Token: driver.Token{1}}, out)
	}
	d.Handle(&driver.Hello{MaxZeroes: 8, ListPages: [][]nvme.IOVA{{0x1000}}}, out)
	d.Handle(&driver.Dispatch{Request: 50, Op: driver.WriteZeroes, LBA: 50, Blocks: 1}, out)
	run(50)
	for _, lba := range []nvme.LBA{90, 10, 70} {
		d.Handle(&driver.Dispatch{Request: driver.RequestID(lba), Op: driver.WriteZeroes, LBA: lba, Blocks: 1}, out)
	}
	for i := range 3 {
		d.Handle(&driver.Progress{Request: out.observed[i], Done: 1, Ended: true}, out)
		run(out.observed[i+1])
	}
	fmt.Println(out.observed)
	// Output: [50 70 90 10]
}
