// Package plaintext undoes, as a stream, what saving does to a text that starts in ASCII.
package plaintext

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

var otherPackings = [...]struct{ name, magic string }{
	{"xz", "\xfd7zXZ"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"bzip2", "BZh"}, {"zip", "PK\x03\x04"},
}

// NewReader returns the text in UTF-8 with no byte order mark. It may be in UTF-16, in gzip, or both.
func NewReader(r io.Reader) (io.Reader, error) {
	in := bufio.NewReader(r)
	if startsWith(in, "\x1f\x8b") {
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("unpacking gzip: %w", err)
		}
		in = bufio.NewReader(unpacked)
	}
	start, err := in.Peek(2)
	if err != nil && err != io.EOF {
		return nil, err
	}
	// Without a mark, the zero half of an ASCII character shows UTF-16.
	switch zero := bytes.IndexByte(start, 0); {
	case string(start) == "\xff\xfe", zero == 1:
		in = bufio.NewReader(&utf16Reader{in: in, order: binary.LittleEndian})
	case string(start) == "\xfe\xff", zero == 0:
		in = bufio.NewReader(&utf16Reader{in: in, order: binary.BigEndian})
	}
	for _, packing := range otherPackings {
		if startsWith(in, packing.magic) {
			return nil, fmt.Errorf("it is packed with %s; unpack it, or use gzip", packing.name)
		}
	}
	if startsWith(in, byteOrderMark) {
		_, err = in.Discard(len(byteOrderMark))
		return in, err
	}
	return in, nil
}

func startsWith(in *bufio.Reader, prefix string) bool {
	start, _ := in.Peek(len(prefix)) // The next read meets the error again.
	return string(start) == prefix
}

// utf16Reader needs room for one character in each read, which a [bufio.Reader] around it gives.
type utf16Reader struct {
	in    *bufio.Reader
	order binary.ByteOrder
	err   error
}

func (u *utf16Reader) Read(p []byte) (n int, err error) {
	for u.err == nil && len(p)-n >= utf8.UTFMax {
		units, err := u.in.Peek(4)
		if len(units) < 2 {
			if u.err = err; len(units) == 1 {
				u.err = io.ErrUnexpectedEOF
			}
			break
		}
		r, size := rune(u.order.Uint16(units)), 2
		if len(units) == 4 && utf16.IsSurrogate(r) {
			if pair := utf16.DecodeRune(r, rune(u.order.Uint16(units[2:]))); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
		_, u.err = u.in.Discard(size)
		n += utf8.EncodeRune(p[n:], r)
	}
	if n > 0 {
		return n, nil
	}
	return 0, u.err
}
