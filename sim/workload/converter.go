package workload

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	maxBytes = maxSectors * SectorBytes
	// regionBytes is the space that each file or device gets when they are joined.
	regionBytes = 16 << 40
	maxSources  = maxBytes / regionBytes
	// maxFilledBytes bounds a read, write or write-zeroes before it is split, and so the requests that
	// one line can become. Linux cannot issue a larger one.
	maxFilledBytes = 1 << 32
	// maxNameBytes is PATH_MAX.
	maxNameBytes = 4096
	// maxLBABytes is the largest logical block that Linux supports.
	maxLBABytes = 64 << 10
)

// access is one request as a trace has it.
type access struct {
	source                   string
	verb                     scenario.Verb
	offsetBytes, lengthBytes uint64
	durable                  bool
}

// inBytes converts a count of sectors or blocks, and refuses one so large that it could overflow.
func inBytes(what string, count, unitBytes uint64) (uint64, error) {
	if count > maxBytes/unitBytes {
		return 0, fmt.Errorf("%s %d is out of range: the limit is %d", what, count, maxBytes/unitBytes)
	}
	return count * unitBytes, nil
}

// converter turns a trace's accesses into a workload's requests: it filters them by source, aligns
// them, places each source on the device, and splits those that are too large.
type converter struct {
	builder *builder
	options *ImportOptions
	notes   notes
	// sourceKind is what the format's sources are, for messages.
	sourceKind  string
	firstSource string
	regions     map[string]uint64
}

func newConverter(name string, options *ImportOptions, sourceKind string) *converter {
	return &converter{builder: newBuilder(name), options: options, sourceKind: sourceKind, regions: map[string]uint64{}}
}

func (f *converter) add(line int, a access) error {
	if f.firstSource == "" {
		f.firstSource = a.source
	}
	switch {
	case f.options.Source != "" && a.source != f.options.Source:
		f.notes.add(line, "a request for another file or device than --source is left out")
		return nil
	case a.verb != scenario.Flush && a.lengthBytes == 0:
		f.notes.add(line, "a request for no bytes is left out")
		return nil
	}
	region, err := f.regionOf(line, a.source)
	if err != nil {
		return err
	}
	if a.verb == scenario.Flush {
		f.flushAll(line)
		return nil
	}
	start, end, err := f.align(line, a)
	if err != nil {
		return err
	}
	r := Request{a.verb, (region + start) / SectorBytes, (end - start) / SectorBytes, a.durable}
	if a.verb != scenario.Discard && r.Sectors > maxFilledSectors {
		f.notes.add(line, "a request of over 4 MiB is cut into several")
		for ; r.Sectors > maxFilledSectors; r.Sector, r.Sectors = r.Sector+maxFilledSectors, r.Sectors-maxFilledSectors {
			f.builder.add(Request{r.Verb, r.Sector, maxFilledSectors, r.Durable}, line)
		}
	}
	f.builder.add(r, line)
	return nil
}

// lbaBytes returns the size of a block, for a line that counts in blocks and does not say how large they are.
func (f *converter) lbaBytes(line int) uint64 {
	if f.options.LBABytes == 0 {
		f.notes.add(line, "the trace does not give the size of its blocks, so 512 bytes is assumed; --lba-bytes gives another")
		return SectorBytes
	}
	return uint64(f.options.LBABytes)
}

// flushAll adds a flush that belongs to every source.
func (f *converter) flushAll(line int) { f.builder.add(Request{Verb: scenario.Flush}, line) }

// regionOf returns where on the device a source starts, in bytes.
func (f *converter) regionOf(line int, source string) (uint64, error) {
	region, known := f.regions[source]
	switch {
	case known:
		return region, nil
	case len(f.regions) > 0 && !f.options.Join:
		return 0, fmt.Errorf("%.200q is a second %s, after %.200q; keep one with --source NAME, or all with --join", source, f.sourceKind, f.firstSource)
	case len(f.regions) == maxSources:
		return 0, fmt.Errorf("--join is limited to %d %ss", maxSources, f.sourceKind)
	case len(source) > maxNameBytes:
		return 0, fmt.Errorf("the name is over the limit of %d bytes", maxNameBytes)
	case len(f.regions) > 0:
		f.notes.add(line, "a further "+f.sourceKind+" is put 16 TiB after the one before")
	}
	region = uint64(len(f.regions)) * regionBytes
	f.regions[source] = region
	return region, nil
}

func (f *converter) align(line int, a access) (start, end uint64, err error) {
	limit, block := uint64(maxBytes), uint64(f.options.BlockBytes)
	if f.options.Join {
		limit = regionBytes
	}
	start, end = a.offsetBytes, a.offsetBytes+a.lengthBytes
	switch {
	case start > limit || a.lengthBytes > limit-start:
		err = fmt.Errorf("%d bytes at byte %d are out of range: the limit is %d TiB", a.lengthBytes, start, limit>>40)
	case a.verb != scenario.Discard && a.lengthBytes > maxFilledBytes:
		err = fmt.Errorf("a %v of %d bytes is out of range: the limit is 4 GiB", a.verb, a.lengthBytes)
	case start%block == 0 && end%block == 0:
	case !f.options.Widen:
		err = fmt.Errorf("%d bytes at byte %d are not aligned to blocks of %d; --widen grows such a request to whole blocks", a.lengthBytes, start, block)
	default:
		f.notes.add(line, "an unaligned request is widened to whole blocks")
		start, end = start/block*block, (end+block-1)/block*block
	}
	return start, end, err
}

func (f *converter) finish() (*Workload, error) {
	// A flush of every source does not show that the --source is in the trace.
	if f.builder.requests > 0 && (f.options.Source == "" || len(f.regions) > 0) {
		return f.builder.finish()
	}
	message := "the trace has no request"
	if f.options.Source != "" && f.firstSource != "" {
		message += fmt.Sprintf(" for %q; its first %s is %.200q", f.options.Source, f.sourceKind, f.firstSource)
	} else if len(f.notes) > 0 {
		message += fmt.Sprintf("; at line %d, %v", f.notes[0].Line, f.notes[0])
	}
	return nil, &Error{File: f.builder.name, Message: message}
}
