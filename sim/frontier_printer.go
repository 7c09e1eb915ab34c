package sim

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

// printer spells a state out in bytes that do not depend on which tokens were
// drawn, where memory lies, or how far clocks and version counters have run.
type printer struct {
	history *history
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
}

type typedPointer struct {
	address unsafe.Pointer
	to      *walker
}

func (p *printer) begin(h *history, now time.Duration, future Future) {
	p.history, p.now, p.future = h, now, future
	p.text, p.pointers, p.tokens = p.text[:0], p.pointers[:0], p.tokens[:0]
}

// sum hashes what was printed since the last sum.
func (p *printer) sum() Fingerprint {
	for _, print := range p.spent {
		print()
	}
	p.ranks = append(p.ranks[:0], p.versions...)
	slices.Sort(p.ranks)
	for _, version := range p.versions {
		p.numbers(uint64(slices.Index(p.ranks, version)))
	}
	sum := sha256.Sum256(p.text)
	p.text, p.versions, p.spent = p.text[:0], p.versions[:0], p.spent[:0]
	return Fingerprint(sum[:])
}

func (p *printer) numbers(numbers ...uint64) {
	for _, n := range numbers {
		p.text = binary.AppendUvarint(p.text, n)
	}
}

var zeroChunk [256]byte

// bytes passes quickly over zeros, which most of a queue or a list page is.
func (p *printer) bytes(data []byte) {
	p.numbers(uint64(len(data)))
	for chunk := range slices.Chunk(data, len(zeroChunk)) {
		if bytes.HasPrefix(zeroChunk[:], chunk) {
			p.text = append(p.text, 0)
		} else {
			p.text = append(append(p.text, 1), chunk...)
		}
	}
}

// instant prints a time as past, out of reach, or so far ahead.
func (p *printer) instant(t time.Duration) {
	p.numbers(uint64(min(max(t-p.now, 0), p.future.Time+1)))
}

// token prints a token's name, and the first time its standing too.
func (p *printer) token(bits driver.Token) {
	if name := slices.Index(p.tokens, bits); name >= 0 {
		p.numbers(2 + uint64(name))
		return
	}
	p.tokens = append(p.tokens, bits)
	t := p.history.find(bits)
	if t == nil {
		p.text = append(append(p.text, 0), bits[:]...)
		return
	}
	p.numbers(1, uint64(t.observe.Request), uint64(t.observe.Driver), uint64(t.life), uint64(t.fate), bit(t.tried))
	if t.fate == trace.Accepted {
		p.numbers(uint64(t.changes))
		p.instant(t.observe.Expires)
	}
}

// pointer prints a pointer's name, and the first time its target too.
func (p *printer) pointer(address unsafe.Pointer, to *walker) {
	if address == nil {
		p.numbers(0)
		return
	}
	name := slices.Index(p.pointers, typedPointer{address, to})
	p.numbers(uint64(2 + name))
	if name < 0 {
		p.pointers = append(p.pointers, typedPointer{address, to})
		to.visit(p, address)
	}
}
