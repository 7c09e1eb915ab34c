// Package workload holds requests that were recorded from a real system, for seeded runs to make
// in place of random ones. [Import] reads them from the output of a tracer or from a published table,
// and [Open] from a workload file. Give the result to the simulator as sim.Options.Workload.
//
// A workload is cut into stretches of consecutive requests, and each seed plays one stretch. So a
// run stays short enough to be checked and shrunk, however long the trace is.
//
// # How an import works
//
// Everything streams, in bounded memory. The importer (import.go) cleans up each line, detects the
// format (formats.go), and passes the line to that format's reader (fio.go, blkparse.go, ftrace.go,
// snoop.go, table.go). A converter aligns and places the accesses that the reader finds, and a builder
// stores them, in a temporary file if there are many. Whatever is skipped or changed on the way
// gets a [Note].
//
// With its flag -f, blkparse can print lines that look like its default but give sizes in bytes.
// So the events are added up and compared with the summary that blkparse prints after them
// (summary.go, totals.go). Devices that the summary names by number are compared one by one, and
// the others as one sum. The comparison allows for any locale's digit groups, and for how blkparse
// counts: its MiB is 1000 KiB, rounded down; requeues are subtracted from what was issued;
// pass-through commands have rows of their own; and a completion of 2 GiB or more overflows.
//
// A trace of a logical volume, RAID array or loop device together with the device under it has the
// same I/O twice. stacking.go warns of that, from the remap events or else from the major numbers.
package workload

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/scenario"
)

// SectorBytes is the unit of a workload, whatever the block size of the device that plays it.
const SectorBytes = 512

const (
	maxSectors = scenario.MaxBlocks
	// maxFilledSectors bounds one read, write or write-zeroes, and so the memory that a run takes.
	maxFilledSectors = 4 << 20 / SectorBytes
	// A stretch ends when it reaches either of these.
	stretchRequests = 256
	stretchSectors  = 8 << 20 / SectorBytes

	maxBlockBytes = 4096
	recordBytes   = 16
	indexBytes    = 8
)

// Request is one request of a workload. A flush has no range.
type Request struct {
	Verb            scenario.Verb
	Sector, Sectors uint64
	Durable         bool
}

// BlockBytes returns the largest block size, up to 4096, that the request is aligned to.
func (r Request) BlockBytes() int {
	return SectorBytes << bits.TrailingZeros64(r.Sector|r.Sectors|maxBlockBytes/SectorBytes)
}

// Workload is a sequence of requests. It is safe for concurrent use. A long one is kept in
// unlinked temporary files, which are freed when it is garbage collected.
type Workload struct {
	name                string
	sum                 string
	requests, stretches uint64
	// index has the number of each stretch's first request, and then the count of requests.
	records, index spillBuffer
	firstOfKind    []placedRequest
}

// placedRequest is the earliest request with some verb, durability and alignment.
type placedRequest struct {
	Request
	line int
}

func (r Request) isOfKind(first placedRequest) bool {
	return r.Verb == first.Verb && r.Durable == first.Durable && r.BlockBytes() == first.BlockBytes()
}

// SHA256 is a hash of the requests alone, in hexadecimal. How the file was saved does not change it.
func (w *Workload) SHA256() string { return w.sum }

// Requests returns the number of requests.
func (w *Workload) Requests() uint64 { return w.requests }

// Stretches returns the number of stretches. That many consecutive seeds play every request once.
func (w *Workload) Stretches() uint64 { return w.stretches }

// AppendStretch appends the requests that a seed plays. Seed 1 plays the first stretch. It is for
// Doorbell's own packages, not for users.
func (w *Workload) AppendStretch(requests []Request, seed uint64) ([]Request, error) {
	stretch := (seed%w.stretches + w.stretches - 1) % w.stretches
	var bounds [2 * indexBytes]byte
	var records [stretchRequests * recordBytes]byte
	err := w.index.readAt(bounds[:], stretch*indexBytes)
	start, end := binary.BigEndian.Uint64(bounds[:]), binary.BigEndian.Uint64(bounds[indexBytes:])
	if err == nil {
		err = w.records.readAt(records[:(end-start)*recordBytes], start*recordBytes)
	}
	if err != nil {
		return requests, fmt.Errorf("reading back %s: %w", w.name, err)
	}
	for i := range end - start {
		requests = append(requests, decode(records[i*recordBytes:]))
	}
	return requests, nil
}

// each visits the requests in order, and stops at the first error.
func (w *Workload) each(visit func(Request) error) (err error) {
	var stretch []Request
	for seed := uint64(1); seed <= w.stretches; seed++ {
		if stretch, err = w.AppendStretch(stretch[:0], seed); err != nil {
			return err
		}
		for _, r := range stretch {
			if err := visit(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Part returns the requests from first up to end, or up to the last, in bounded memory. There must be
// at least one. It is for Doorbell's own packages, not for users.
func (w *Workload) Part(first, end uint64) (*Workload, error) {
	b, at := newBuilder("a part of the workload"), uint64(0)
	err := w.each(func(r Request) error {
		if at == end {
			return io.EOF
		}
		if at >= first {
			b.add(r, 0)
		}
		at++
		return nil
	})
	if err != nil && err != io.EOF {
		return nil, err
	}
	return b.finish()
}

var errNotMade = errors.New("the workload comes from none of Open, Read and Import")

// CheckKinds calls accept with the first request of each combination of verb, durability and
// alignment, and returns the first error, with that request's line. It is for Doorbell's own
// packages, not for users.
func (w *Workload) CheckKinds(accept func(Request) error) error {
	if w.requests == 0 {
		return errNotMade
	}
	for _, f := range w.firstOfKind {
		if err := accept(f.Request); err != nil {
			return &Error{File: w.name, Line: f.line, Message: fmt.Sprintf("%v: %v", f.Request, err)}
		}
	}
	return nil
}

// Error is a mistake in a trace or a workload, with its place.
type Error = scenario.Error

// The top byte of a record's first word is the verb's code, and of its second the durability.
const tagShift = 56

// verbs are in the order of their codes, which the hash depends on.
var verbs = [...]scenario.Verb{scenario.Read, scenario.Write, scenario.Flush, scenario.WriteZeroes, scenario.Discard}

func (r Request) encode(record []byte) {
	start, length := r.Sector|uint64(slices.Index(verbs[:], r.Verb))<<tagShift, r.Sectors
	if r.Durable {
		length |= 1 << tagShift
	}
	binary.BigEndian.PutUint64(record, start)
	binary.BigEndian.PutUint64(record[8:], length)
}

func decode(record []byte) Request {
	const untagged = 1<<tagShift - 1
	start, length := binary.BigEndian.Uint64(record), binary.BigEndian.Uint64(record[8:])
	return Request{verbs[start>>tagShift], start & untagged, length & untagged, length>>tagShift != 0}
}

// builder makes a workload of valid requests.
type builder struct {
	*Workload
	hash   hash.Hash
	record [recordBytes]byte
	// The size so far of the stretch that is open.
	openRequests, openSectors uint64
}

func newBuilder(name string) *builder {
	return &builder{Workload: &Workload{name: name}, hash: sha256.New()}
}

func (b *builder) add(r Request, line int) {
	if b.openRequests == 0 {
		b.stretches++
		b.markStretch()
	}
	r.encode(b.record[:])
	b.records.write(b.record[:])
	b.hash.Write(b.record[:])
	b.requests++
	if !slices.ContainsFunc(b.firstOfKind, r.isOfKind) {
		b.firstOfKind = append(b.firstOfKind, placedRequest{r, line})
	}

	b.openRequests++
	if r.Verb != scenario.Discard {
		b.openSectors += r.Sectors
	}
	if b.openRequests == stretchRequests || b.openSectors >= stretchSectors {
		b.openRequests, b.openSectors = 0, 0
	}
}

func (b *builder) markStretch() { b.index.write(binary.BigEndian.AppendUint64(nil, b.requests)) }

func (b *builder) finish() (*Workload, error) {
	b.markStretch()
	b.sum = hex.EncodeToString(b.hash.Sum(nil))
	if err := errors.Join(b.records.flush(), b.index.flush()); err != nil {
		return nil, fmt.Errorf("%s is too long to keep in memory, and TMPDIR cannot take it: %w", b.name, err)
	}
	return b.Workload, nil
}
