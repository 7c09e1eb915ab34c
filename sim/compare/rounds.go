package compare

import (
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

const (
	blockBytes = 512
	pageBlocks = device.PageBytes / blockBytes
	// capacity is a terabyte, as sampled tests would face.
	capacity = 1 << 31
	// triggerLBA is where an attacker expects a client to keep something that matters.
	triggerLBA = 0x5eed_d00b

	// A workload's requests fall in so many places of a page each, so that later ones meet earlier ones.
	places        = 16
	rounds        = 32
	roundRequests = 4
)

// roundList is a workload, as rounds of requests. Those of one round are pending together, and do not overlap.
type roundList [][]mediator.Request

func drawWorkload(seed uint64) (w roundList) {
	source := choice.Seed(seed)
	first := nvme.LBA(source.Below(capacity - 2*places*pageBlocks))
	for round := range rounds {
		place := source.Below(places)
		var requests []mediator.Request
		for range roundRequests {
			place = (place + 1 + source.Below(places/roundRequests)) % places
			r := mediator.Request{
				Op:  choice.Pick(&source, driver.Read, driver.Read, driver.Write, driver.Write, driver.Write, driver.WriteZeroes),
				LBA: first + nvme.LBA(place*pageBlocks), Blocks: nvme.Blocks(source.Between(1, pageBlocks)),
			}
			r.Durable = r.Op == driver.Write && source.OneIn(2)
			requests = append(requests, r)
		}
		if w = append(w, requests); round == rounds/2 {
			w = append(w, []mediator.Request{{Op: driver.Flush}})
		}
	}
	return w
}

// withTrigger adds one read, a quarter of the way through.
func (w roundList) withTrigger() roundList {
	return slices.Insert(w, len(w)/4, []mediator.Request{{Op: driver.Read, LBA: triggerLBA, Blocks: 1}})
}
