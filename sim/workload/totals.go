package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/scenario"
)

// maxDeviceCPUPairs bounds the memory for pairs of a device and a CPU.
const maxDeviceCPUPairs = 1 << 17

// hugeKiB is 2 GiB, the size from which blkparse counts a completion wrongly.
const hugeKiB = 2 << 20

// eventCounts adds up the events of one stage, to compare them with blkparse's summary.
type eventCounts struct {
	// The first three count events with a range.
	reads, writes, discards, rangeless int64
	requeues                           int64
	// kib is a span because old versions of blkparse drop the odd sector of each event.
	kib interval
	// huge counts the events of hugeKiB or more.
	huge int64
}

func (t eventCounts) plus(other eventCounts) eventCounts {
	return eventCounts{t.reads + other.reads, t.writes + other.writes, t.discards + other.discards, t.rangeless + other.rangeless,
		t.requeues + other.requeues, t.kib.plus(other.kib), t.huge + other.huge}
}

type deviceAndCPU struct{ device, cpu string }

func (a deviceAndCPU) compare(b deviceAndCPU) int {
	return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.cpu, b.cpu))
}

// countsByCPU are kept apart because a summary that was trimmed may cover only some devices and CPUs.
type countsByCPU map[deviceAndCPU]*eventCounts

func kibOf(sectors uint64) interval { return interval{int64(sectors / 2), int64((sectors + 1) / 2)} }

func (ts countsByCPU) add(e event, verb scenario.Verb, sectors uint64) error {
	one := eventCounts{kib: kibOf(sectors), huge: kibOf(sectors).low / hugeKiB}
	switch {
	case sectors == 0:
		one.rangeless = 1
	case verb == scenario.Read:
		one.reads = 1
	case verb == scenario.Discard:
		one.discards = 1
	default:
		one.writes = 1
	}
	return ts.include(e, one)
}

// addRequeue takes back the size of an issued event, as blkparse does, and leaves it counted.
func (ts countsByCPU) addRequeue(e event, sectors uint64) error {
	if sectors == 0 && (len(e.details) == 0 || !isDigits(e.details[0])) {
		return nil // A pass-through command has no sector, and a row of its own.
	}
	kib := kibOf(sectors)
	return ts.include(e, eventCounts{requeues: 1, kib: interval{-kib.high, -kib.low}})
}

func (ts countsByCPU) include(e event, one eventCounts) error {
	sum := ts[deviceAndCPU{e.device, e.cpu}]
	if sum == nil {
		if len(ts) == maxDeviceCPUPairs {
			return fmt.Errorf("the trace is over the limit of %d pairs of a device and a CPU", maxDeviceCPUPairs)
		}
		sum = new(eventCounts)
		ts[deviceAndCPU{strings.Clone(e.device), strings.Clone(e.cpu)}] = sum
	}
	*sum = sum.plus(one)
	return nil
}

// comparison is a part of a summary, with the events that it covers.
type comparison struct {
	line           int
	summaryFigures summaryFigures
	found          eventCounts
	// issuedKiB is the summary's, whatever the stage.
	issuedKiB int64
	// names are those in the headings, and cpus has "" for a total.
	names, cpus, devices map[string]bool
}

// matchSummary gives each device that the summary names by number a comparison of its own. Nothing says which
// device a name such as "sda" stands for, so all the others share one. It also reports whether every event is covered.
func matchSummary(ts countsByCPU, blocks []summaryBlock, stage int) (all []*comparison, covered bool) {
	const shared = ""
	byDevice := map[string]*comparison{}
	for _, b := range blocks {
		device := shared
		if isPair(b.name, ",") {
			device = b.name
		}
		c := byDevice[device]
		if c == nil {
			c = &comparison{line: b.line, names: map[string]bool{}, cpus: map[string]bool{}, devices: map[string]bool{}}
			byDevice[device], all = c, append(all, c)
		}
		c.summaryFigures, c.names[b.name], c.cpus[b.cpu] = c.summaryFigures.plus(b.stages[stage]), true, true
		c.issuedKiB += b.stages[issuedStage].kib.high
	}
	covered = true
	for _, key := range slices.SortedFunc(maps.Keys(ts), deviceAndCPU.compare) {
		c := cmp.Or(byDevice[key.device], byDevice[shared])
		if c == nil || !c.cpus[""] && !c.cpus[key.cpu] {
			covered = false
			continue
		}
		c.found, c.devices[key.device] = c.found.plus(*ts[key]), true
	}
	return all, covered
}

// agreement is how well the events match a summary, from best to worst.
type agreement int

const (
	agrees agreement = iota
	// excerpt means that the summary counts further events.
	excerpt
	// unchecked means that the summary lacks a figure, or may be of fewer devices.
	unchecked
	disagrees
)

func (c *comparison) agreement(stage int) agreement {
	result := compare(c.found, c.summaryFigures)
	if stage == completedStage && (c.found.huge > 0 || c.issuedKiB >= hugeKiB) {
		// blkparse keeps a completion's bytes in a signed int, so a huge one adds 4 GiB too little.
		// Any of those that an excerpt lacks may have been huge too.
		missing := max(c.summaryFigures.events().high-c.found.events(), 0)
		wrapped := c.found
		wrapped.kib = wrapped.kib.plus(interval{-(wrapped.huge + min(missing, maxFigure/hugeKiB)) * 2 * hugeKiB, -wrapped.huge * 2 * hugeKiB})
		result = min(result, compare(wrapped, c.summaryFigures))
	}
	if result == disagrees && len(c.devices) > len(c.names) && c.found.events() > c.summaryFigures.events().high {
		return unchecked
	}
	return result
}

func (t eventCounts) events() int64 { return t.reads + t.writes + t.discards + t.rangeless }

func (s summaryFigures) events() interval { return s.reads.plus(s.writes).interval.plus(s.passThrough) }

// compare lets the events add up to less than the summary's size only if some events are missing
// too, and never to more. The sizes of reads and writes are compared as one sum, since kernels
// differ on whether a discard is a write.
func compare(found eventCounts, s summaryFigures) agreement {
	if s.reads.unknown || s.writes.unknown {
		return unchecked
	}
	sizeKnown := !s.kib.unknown && !s.requeues.unknown && s.requeues.high <= found.requeues
	events := s.events()
	switch {
	case found.reads > s.reads.high, found.writes > s.writes.high, found.events()-found.rangeless > s.reads.high+s.writes.high,
		sizeKnown && found.kib.low > s.kib.high:
		return disagrees
	case found.events() < events.low:
		return excerpt
	case !sizeKnown:
		return unchecked
	case found.kib.high >= s.kib.low || s.inflated:
		return agrees
	case events == exactly(found.events()):
		return disagrees
	}
	return excerpt // The count was rounded, which hides the few events that are missing.
}

// checkTotals compares a stage's events with the summary, and reports whether that confirms them all.
func checkTotals(ts countsByCPU, blocks []summaryBlock, stage int, notes *notes) (confirmed bool, fault *Error) {
	if len(blocks) == 0 {
		return false, nil
	}
	const notChecked = "not all of the trace can be checked against blkparse's summary"
	comparisons, confirmed := matchSummary(ts, blocks, stage)
	if !confirmed {
		notes.add(blocks[0].line, notChecked)
	}
	for _, c := range comparisons {
		switch c.agreement(stage) {
		case agrees:
			continue
		case excerpt:
			notes.add(c.line, "blkparse's summary counts more events than there are, so this is an excerpt of the trace")
		case unchecked:
			notes.add(c.line, notChecked)
		case disagrees:
			return false, &Error{Line: c.line, Message: c.describe(stage)}
		}
		confirmed = false
	}
	return confirmed, nil
}

func (c *comparison) describe(stage int) string {
	size := ""
	if !c.summaryFigures.kib.unknown {
		size = words.Grouped(uint64(c.summaryFigures.kib.low)) + " KiB in "
	}
	plural := func(n int64, noun string) string { return words.Plural(uint64(n), noun) }
	return fmt.Sprintf("the summary says %s%s and %s, but the events with action %s have %s KiB in %s and %s; %s, or remove the summary if it is of another trace",
		size, plural(c.summaryFigures.reads.low, "read"), plural(c.summaryFigures.writes.low, "write"), stages[stage],
		words.Grouped(uint64(max(c.found.kib.low, 0))), plural(c.found.reads, "read"), plural(c.found.writes+c.found.discards, "write"), useDefaultFormat)
}
