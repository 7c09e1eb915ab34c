// Package textfile has what the readers of several text formats share: it unpacks gzip, splits a
// stream into lines, and reads a header line and comments. Package plaintext decodes the characters.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"

	"github.com/doorbell/doorbell/internal/plaintext"
)

// unsupported lists the compressors that are recognized only to be named in an error.
var unsupported = [...]struct{ name, magic string }{
	{"xz", "\xfd7zXZ"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"bzip2", "BZh"}, {"zip", "PK\x03\x04"},
}

// NewReader is [plaintext.NewReader] for a file that may be compressed with gzip.
func NewReader(r io.Reader) (io.Reader, error) {
	in := bufio.NewReader(r)
	if startsWith(in, "\x1f\x8b") {
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("unpacking gzip: %w", err)
		}
		in = bufio.NewReader(unpacked)
	}
	for _, format := range unsupported {
		if startsWith(in, format.magic) {
			return nil, fmt.Errorf("it is packed with %s; unpack it, or use gzip", format.name)
		}
	}
	return plaintext.NewReader(in)
}

func startsWith(in *bufio.Reader, prefix string) bool {
	start, _ := in.Peek(len(prefix)) // The next read meets the error again.
	return string(start) == prefix
}

// ReadAll returns all that [NewReader] gives. It stops with an error once that is over the limit.
func ReadAll(r io.Reader, limitBytes int) ([]byte, error) {
	text, err := NewReader(r)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(text, int64(limitBytes)+1))
	if len(data) > limitBytes {
		return nil, fmt.Errorf("the file is over the limit of %d bytes", limitBytes)
	}
	return data, err
}

// Start returns at most so many bytes from the start of a file, as they are stored.
func Start(path string, limitBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limitBytes))
}

// ScanLines is a [bufio.SplitFunc] that ends a line where [plaintext.Decode] does: at LF, CRLF, CR or CR CR LF.
func ScanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && len(data)-end < len("\r\r\n") && !atEOF:
		return 0, nil, nil
	}
	for _, ending := range [...]string{"\r\r\n", "\r\n"} {
		if bytes.HasPrefix(data[end:], []byte(ending)) {
			return end + len(ending), data[:end], nil
		}
	}
	return end + 1, data[:end], nil
}
