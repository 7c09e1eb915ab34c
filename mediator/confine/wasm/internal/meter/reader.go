package meter

import (
	"encoding/binary"
	"fmt"
)

// refusal is what a reader panics with. [Rewrite] turns it into its error.
type refusal struct{ error }

// reader takes bytes from one part of a module, and refuses to pass its end.
type reader struct {
	module  []byte
	at, end int
	// part names what is being read, for errors.
	part string
}

func (r *reader) refuse(format string, args ...any) {
	panic(refusal{fmt.Errorf("%s (%s, at byte %d)", fmt.Sprintf(format, args...), r.part, r.at)})
}

func (r *reader) more() bool { return r.at < r.end }

func (r *reader) bytes(n uint32) []byte {
	if left := r.end - r.at; uint64(n) > uint64(left) {
		if r.end == len(r.module) {
			r.refuse("the module is truncated: %d bytes are due and %d are left", n, left)
		}
		r.refuse("the module is malformed: %d bytes are due and %d are left", n, left)
	}
	r.at += int(n)
	return r.module[r.at-int(n) : r.at]
}

func (r *reader) byte() byte { return r.bytes(1)[0] }

// sized returns a reader for the part that follows its own size.
func (r *reader) sized(part string) *reader {
	outer := r.part
	r.part = part
	size := len(r.bytes(r.unsigned()))
	r.part = outer
	return &reader{module: r.module, at: r.at - size, end: r.at, part: part}
}

func (r *reader) finish() {
	if r.more() {
		r.refuse("the module is malformed: %d bytes are left over", r.end-r.at)
	}
}

// leb128 returns a number of at most maxBytes bytes, and how many bits it was written in.
func (r *reader) leb128(maxBytes int) (value uint64, bits int) {
	for range maxBytes {
		b := r.byte()
		value |= uint64(b&0x7f) << bits
		if bits += 7; b < 0x80 {
			return value, bits
		}
	}
	r.refuse("the module is malformed: a number is too long")
	return 0, 0
}

func (r *reader) unsigned() uint32 {
	value, _ := r.leb128(5)
	if value>>32 != 0 {
		r.refuse("the module is malformed: a number is too large")
	}
	return uint32(value)
}

func (r *reader) signed(maxBytes int) int64 {
	value, bits := r.leb128(maxBytes)
	unused := max(64-bits, 0)
	return int64(value<<unused) >> unused
}

func (r *reader) signed32() int64 {
	value := r.signed(5)
	if value != int64(int32(value)) {
		r.refuse("the module is malformed: a number is too large")
	}
	return value
}

// count reads how many things follow.
func (r *reader) count(things string, limit int) int {
	n := r.unsigned()
	if uint64(n) > uint64(limit) {
		r.refuse("the module has %d %s, and the limit is %d", n, things, limit)
	}
	return int(n)
}

// index reads which of count things is meant.
func (r *reader) index(thing string, count int) int {
	i := r.unsigned()
	if uint64(i) >= uint64(count) {
		r.refuse("the module is invalid: it has no %s %d", thing, i)
	}
	return int(i)
}

func (r *reader) name() string {
	return string(r.bytes(uint32(r.count("bytes in a name", maxNameBytes))))
}

func (r *reader) unsupported(what string, code byte) {
	r.refuse("the module uses %s %#02x, which is not supported: build it without SIMD, threads, exceptions, tail calls and references", what, code)
}

// writer builds a part of a module. Its numbers are always in their shortest form.
type writer []byte

func (w *writer) bytes(b ...byte) { *w = append(*w, b...) }
func (w *writer) unsigned(n int)  { *w = binary.AppendUvarint(*w, uint64(uint32(n))) }

func (w *writer) signed(n int64) {
	for ; n < -64 || n > 63; n >>= 7 {
		w.bytes(byte(n) | 0x80)
	}
	w.bytes(byte(n) & 0x7f)
}

func (w *writer) sized(b []byte) {
	w.unsigned(len(b))
	w.bytes(b...)
}

func (w *writer) indexed(op byte, index int) {
	w.bytes(op)
	w.unsigned(index)
}
