package gate

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// These edges are about where a buffer's pages lie.

// addresses has buffers meet the bounds of huge pages and of 32 bits. Each runs across one, or else
// breaks there, or a page to either side, and goes on elsewhere. The break is in PRP2, or early or late in a list.
func (b *builder) addresses() {
	perPage, verbs := uint64(nvme.PageBytes/b.device.BlockBytes), [...]scenario.Verb{scenario.Read, scenario.Write}
	// The last two are multiples of 2 MiB and of 1 GiB, and of nothing greater.
	for _, bound := range []uint64{2 << 20, 1 << 30, 4 << 30, 1 << 63, 1<<40 + 6<<20, 1<<40 + 3<<30} {
		for _, shape := range []struct{ before, after int }{{1, 1}, {1, 3}, {2, 2}, {5, 1}} {
			for _, split := range []int{0, shape.before, shape.before - 1, shape.before + 1} {
				for _, verb := range verbs {
					b.one(scenario.Step{
						Verb: verb, LBA: 8, Blocks: uint64(shape.before+shape.after) * perPage,
						Address: bound - uint64(shape.before)*nvme.PageBytes, Split: split,
					})
				}
			}
		}
	}
}

// falseRuns has scattered buffers that look like one run of pages from their ends, or from their first two parts. A scenario
// places only a buffer's first part, so a run with the reference driver shows where the rest will lie.
func (b *builder) falseRuns() {
	const aside = 1 << 50
	perPage := uint64(nvme.PageBytes / b.device.BlockBytes)
	for _, pages := range []uint64{32, 32, 3, 4, 8, 16, 17, 32, 64, 128, 256} {
		for i := 0; i < 4 && pages <= uint64(b.device.TransferPages); i++ {
			b.one(scenario.Step{Verb: []scenario.Verb{scenario.Read, scenario.Write}[i%2], Blocks: pages * perPage, Scatter: true, Address: aside})
		}
	}
	seen := pageWatcher{reference.New(), map[scenario.RequestID][]nvme.IOVA{}}
	if _, err := sim.Run(b.script, sim.Options{Drivers: map[string]driver.Factory{driverName: func() driver.Driver { return seen }}}); err != nil {
		return // they do not fit the device
	}
	for i := range b.script.Steps {
		step := &b.script.Steps[i]
		pages := seen.pages[step.Request]
		if !step.Verb.Submits() || len(pages) < 3 {
			continue
		}
		firstPart := slices.IndexFunc(pages, func(page nvme.IOVA) bool { return page-aside >= scenario.MaxBufferBytes })
		other := len(pages) - 1
		if step.Request%4 == 0 {
			other = max(firstPart, 0)
		}
		// A first part that is in the way of another would move all that come later.
		first := pages[other] - nvme.IOVA(other)*nvme.PageBytes
		isInWay := func(page nvme.IOVA) bool { return page-first < nvme.IOVA(firstPart)*nvme.PageBytes }
		if seen.isPastStart(step.Request, first) && !slices.ContainsFunc(pages, isInWay) {
			step.Address = uint64(first)
		}
	}
}

// pageWatcher is a driver that keeps the pages of each request.
type pageWatcher struct {
	driver.Driver
	pages map[scenario.RequestID][]nvme.IOVA
}

func (w pageWatcher) Handle(event driver.Event, out driver.Sender) {
	if o, ok := event.(*driver.Observation); ok {
		w.pages[scenario.RequestID(o.Request)] = slices.Clone(o.Pages)
	}
	w.Driver.Handle(event, out)
}

// isPastStart reports whether an earlier buffer lay shortly before an address, which is then not among the queues and lists.
func (w pageWatcher) isPastStart(request scenario.RequestID, address nvme.IOVA) bool {
	const shortly = 16 << 20
	for earlier := range request {
		if slices.ContainsFunc(w.pages[earlier], func(page nvme.IOVA) bool { return address-page < shortly }) {
			return true
		}
	}
	return false
}
