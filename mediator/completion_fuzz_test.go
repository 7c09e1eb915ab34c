package mediator_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// FuzzCompletion writes any bytes at all into the completion queue of a busy mediator.
// A request ends well only by a new entry with its command's id and no error; an entry
// for no command, or with a status that the specification lacks, stops everything.
//
// Each three bytes of the script make an entry. The first picks a command, counting back
// from the newest, and says whether a poll follows. The others are a place in the
// command's good completion and the bits to flip there; these add up until a poll.
func FuzzCompletion(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00")) // round the ring
	f.Add([]byte("\x01\x00\x00\x03\x00\x00\x04\x00\x00"))                         // three in one poll
	f.Add([]byte("\x00\x00\x00\x02\x00\x00"))                                     // a duplicate, its slot in use again
	f.Add([]byte("\x00\x0e\x0c\x00\x0e\x01\x00\x0f\xf0"))                         // an error, an old phase, retry hints
	f.Add([]byte("\x00\x0f\x0e"))                                                 // the vendor's own status
	f.Add([]byte("\x00\x0d\x80"))                                                 // another generation
	f.Fuzz(func(t *testing.T, script []byte) {
		const maxEntries = 64
		d := fuzzDevice{testMediator: newMediator(t, withLimits(mediator.Limits{Depth: fuzzDepth})), outstanding: map[nvme.CommandID]driver.RequestID{}}
		d.poll()
		var flips nvme.Completion
		for i := 0; i+3 <= min(len(script), 3*maxEntries) && !d.stopped; i += 3 {
			flips[script[i+1]%nvme.CompletionBytes] ^= script[i+2]
			d.post(d.bus.sent[len(d.bus.sent)-1-int(script[i]/2)%len(d.bus.sent)].ID(), flips)
			if script[i]%2 == 0 || d.unpolled == fuzzDepth {
				flips = nvme.Completion{}
				d.poll()
			}
		}
		d.poll()
	})
}

// fuzzDevice plays the controller's side of the completion queue, and knows what must come of it.
type fuzzDevice struct {
	*testMediator
	outstanding      map[nvme.CommandID]driver.RequestID
	posted, unpolled int
	wantResults      []mediator.Result
	stopped          bool
}

func (d *fuzzDevice) post(id nvme.CommandID, flips nvme.Completion) {
	entries := len(d.bus.completions) / nvme.CompletionBytes
	var good nvme.Completion
	good.SetID(id)
	good.SetPhase(d.posted/entries%2 == 0)
	entry := d.bus.completions[d.posted%entries*nvme.CompletionBytes:]
	for i := range good {
		entry[i] = good[i] ^ flips[i]
	}
	if flips[14]&1 != 0 {
		return // the old phase, so the next entry goes in the same place
	}
	d.posted, d.unpolled = d.posted+1, d.unpolled+1

	id, status := nvme.CommandID(binary.LittleEndian.Uint16(entry[12:])), binary.LittleEndian.Uint16(entry[14:])>>1&0x7ff
	switch request, known := d.outstanding[id]; {
	case known && status == 0:
		d.wantResults = append(d.wantResults, mediator.Result{Request: request, Outcome: mediator.OK, Done: 1})
		delete(d.outstanding, id)
	case known && slices.Contains(spec.NVMe().ListedStatuses(), status):
		d.wantResults = append(d.wantResults, mediator.Result{Request: request, Outcome: mediator.Failed})
		delete(d.outstanding, id)
	default:
		d.stopped = true
		for _, request := range d.outstanding {
			d.wantResults = append(d.wantResults, mediator.Result{Request: request, Outcome: mediator.Failed})
		}
		clear(d.outstanding)
	}
}

// poll compares the results, and then fills every slot again.
func (d *fuzzDevice) poll() {
	err := d.Poll()
	require.Equal(d.t, d.stopped, err != nil, "after %d entries: %v", d.posted, err)
	var results []mediator.Result
	for result, ok := d.Collect(); ok; result, ok = d.Collect() {
		results = append(results, result)
	}
	require.ElementsMatch(d.t, d.wantResults, results, "after %d entries", d.posted)
	d.wantResults, d.unpolled = nil, 0
	drain[driver.Tick](d.port)
	for !d.stopped && len(d.outstanding) < fuzzDepth {
		req := d.submit(write(nvme.LBA(d.lastID), 1))
		command := d.start(req)
		d.outstanding[command.ID()] = req.ID
	}
}
