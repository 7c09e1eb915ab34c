package workload

import (
	"math"
	"regexp"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// kernelRequest is a request of Linux's block layer or NVMe driver, as blkparse, ftrace, perf, biosnoop or
// iosnoop shows it. Its access has no verb if it transfers nothing that a workload can hold.
type kernelRequest struct {
	access
	flushesFirst bool
	// note says how it differs from what the trace has, if it does.
	note string
}

func (r kernelRequest) addTo(c *converter, line int) error {
	if r.note != "" {
		c.notes.add(line, r.note)
	}
	if r.flushesFirst {
		if err := c.add(line, access{source: r.source, verb: scenario.Flush}); err != nil {
			return err
		}
	}
	if r.verb == 0 {
		return nil
	}
	return c.add(line, r.access)
}

// noSector is the position of a request that has none, such as a flush or a pass-through command.
const noSector = math.MaxUint64

func parseSector(text string) (uint64, error) {
	if text == "-1" {
		return noSector, nil
	}
	return parseNumber("the sector", text)
}

// flushRWBS is the flush operation, which the kernel spells F after the F for a flush beforehand. blkparse has N in its place.
var flushRWBS = regexp.MustCompile(`^F{1,3}[ASM]*$`)

// newBlockRequest interprets the kernel's RWBS field, which differs a little from blkparse's.
func newBlockRequest(device, rwbs string, sector, lengthBytes uint64) (kernelRequest, error) {
	r := kernelRequest{access: access{source: device}}
	rwbs = strings.ToUpper(rwbs)
	// A pass-through command may have data, but it has no position, which some kernels show as sector 0.
	hasRange := lengthBytes > 0 && sector != noSector && (sector != 0 || lengthBytes%SectorBytes == 0)
	if flushRWBS.MatchString(rwbs) {
		r.flushesFirst = true
		return r, nil
	}
	if hasRange && strings.Contains(rwbs, "N") {
		rwbs = strings.Replace(rwbs, "N", "WZ", 1)
		r.note = "the operation N with a range is taken as write-zeroes; on a zoned device it may be a zone operation"
	}
	op, err := parseOperation(rwbs, hasRange)
	if err != nil {
		return r, err
	}
	r.flushesFirst = op.flushesFirst
	if op.note != "" {
		r.note = op.note
	}
	if hasRange {
		r.verb, r.lengthBytes, r.durable = op.verb, lengthBytes, op.durable
		r.offsetBytes, err = inBytes("the sector", sector, SectorBytes)
	} else if !r.flushesFirst {
		r.note = noRangeNote
	}
	return r, err
}

const (
	noRangeNote    = "an event with no range, such as a pass-through command or the end of a flush, is left out"
	lostEventsNote = "the tracer says that events were lost, so the trace is not whole"
)

// lossNotice is how the tracers say that a buffer overflowed: "CPU:2 [LOST 31 EVENTS]", "CPU:2 [31 EVENTS DROPPED]",
// "PERF_RECORD_LOST", "Possibly lost 31 samples", "lost 31 events on CPU #2".
var lossNotice = regexp.MustCompile(`lost (?:\d+ )?(?:events|samples|chunks)|events dropped|perf_record_lost`)

func reportsLoss(text string) bool {
	text = strings.ToLower(text)
	return (strings.Contains(text, "lost") || strings.Contains(text, "dropped")) && lossNotice.MatchString(text)
}
