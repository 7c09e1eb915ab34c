package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/trace"
)

// Future says what a search may still do to a run, as sim.Future does.
type Future struct {
	Time            time.Duration
	Requests, Moves bool
}

// Printer spells a state out in bytes that do not depend on which tokens were
// drawn, where memory lies, or how far clocks and version counters have run.
type Printer struct {
	history history
	now     time.Duration
	future  Future

	text []byte
	// Pointers and tokens are named by the order in which they are first met.
	pointers []typedPointer
	tokens   []driver.Token
	// These can be printed only when all the rest is known.
	versions, ranks []uint64
	spent           []func()

	walkers map[reflect.Type]*walker
	// skipped names the fields that the walkers leave out.
	skipped []string
}

type typedPointer struct {
	address unsafe.Pointer
	to      *walker
}

// Begin starts on the state of a run. The entries are those of its trace that came after the set-up.
func (p *Printer) Begin(entries []trace.Entry, now time.Duration, future Future) {
	p.history.read(entries)
	p.now, p.future = now, future
	p.text, p.pointers, p.tokens = p.text[:0], p.pointers[:0], p.tokens[:0]
}

// Sum hashes what was printed since the last sum.
func (p *Printer) Sum() [16]byte {
	for _, print := range p.spent {
		print()
	}
	p.ranks = append(p.ranks[:0], p.versions...)
	slices.Sort(p.ranks)
	for _, version := range p.versions {
		p.Numbers(uint64(slices.Index(p.ranks, version)))
	}
	sum := sha256.Sum256(p.text)
	p.text, p.versions, p.spent = p.text[:0], p.versions[:0], p.spent[:0]
	return [16]byte(sum[:])
}

// Bit is a flag as a number.
func Bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// Numbers prints each number.
func (p *Printer) Numbers(numbers ...uint64) {
	for _, n := range numbers {
		p.text = binary.AppendUvarint(p.text, n)
	}
}

var zeroChunk [256]byte

// Bytes passes quickly over zeros, which most of a queue or a list page is.
func (p *Printer) Bytes(data []byte) {
	p.Numbers(uint64(len(data)))
	for chunk := range slices.Chunk(data, len(zeroChunk)) {
		if bytes.HasPrefix(zeroChunk[:], chunk) {
			p.text = append(p.text, 0)
		} else {
			p.text = append(append(p.text, 1), chunk...)
		}
	}
}

// instant prints a time as past, out of reach, or so far ahead.
func (p *Printer) instant(t time.Duration) {
	p.Numbers(uint64(min(max(t-p.now, 0), p.future.Time+1)))
}

// token prints a token's name, and the first time its standing too.
func (p *Printer) token(bits driver.Token) {
	if name := slices.Index(p.tokens, bits); name >= 0 {
		p.Numbers(2 + uint64(name))
		return
	}
	p.tokens = append(p.tokens, bits)
	t := p.history.find(bits)
	if t == nil {
		p.text = append(append(p.text, 0), bits[:]...)
		return
	}
	p.Numbers(1, uint64(t.observe.Request), uint64(t.observe.Driver), uint64(t.life), uint64(t.fate), Bit(t.tried))
	if t.fate == trace.Accepted {
		p.Numbers(uint64(t.changes))
		p.instant(t.observe.Expires)
	}
}

// pointer prints a pointer's name, and the first time its target too.
func (p *Printer) pointer(address unsafe.Pointer, to *walker) {
	if address == nil {
		p.Numbers(0)
		return
	}
	name := slices.Index(p.pointers, typedPointer{address, to})
	p.Numbers(uint64(2 + name))
	if name < 0 {
		p.pointers = append(p.pointers, typedPointer{address, to})
		to.visit(p, address)
	}
}

// History prints what the checks still need of the trace.
func (p *Printer) History() {
	p.Walk(&p.history.client)
	p.Walk(&p.history.device)
}

// Overheard prints the tokens that a move may yet pick up, in a run that has named so many requests.
func (p *Printer) Overheard(requests int) {
	if !p.future.Moves {
		return
	}
	var room [8]*trace.Observe
	newest := room[:0]
	for _, t := range p.history.tokens {
		if t.latest {
			newest = append(newest, t.observe)
		}
	}
	// A move takes the newest of another request. Of two requests, only one is the other.
	if len(newest) == 2 && !p.future.Requests && requests <= 2 && newest[0].Request > newest[1].Request {
		slices.Reverse(newest)
	}
	for _, o := range newest {
		p.token(driver.Token(o.Token))
		p.Numbers(o.FreeSlots, uint64(o.Done))
	}
}
