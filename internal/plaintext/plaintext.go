// Package plaintext turns the bytes of a text file into UTF-8. It is the only code that
// does so, for every format that Doorbell reads.
//
// A file is UTF-8 unless a byte order mark says that it is UTF-16. Nothing is guessed.
// Bytes that are not valid UTF-8 pass through, so a comment may be in a legacy encoding.
//
// Specifications are read with it, so it is part of the trusted base, and the only part
// that imports anything but the standard library. What only other formats need is in
// package textfile.
package plaintext

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Every format starts with an ASCII character, which has a zero byte in UTF-16.
var errNoMark = errors.New("the file starts with a zero byte, so it is not text, or is UTF-16 with no byte order mark; save it as UTF-8")

// NewReader returns r's text as UTF-8, without its byte order mark.
func NewReader(r io.Reader) (io.Reader, error) {
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	start, err := text.Peek(2)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if bytes.IndexByte(start, 0) >= 0 {
		return nil, errNoMark
	}
	return text, nil
}

// CR CR LF is what a file has after it was converted to CRLF twice.
var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// WithLF returns text with every kind of line end changed to LF.
func WithLF(text string) string { return lineEnds.Replace(text) }

// Decode returns a whole file as UTF-8 with LF line ends. It drops any repeated byte order
// mark at the start, and the Ctrl-Z that DOS tools leave at the end.
func Decode(data []byte) (string, error) {
	r, err := NewReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	text.Grow(len(data))
	_, err = io.Copy(&text, r)
	return WithLF(strings.TrimSuffix(strings.TrimLeft(text.String(), "\ufeff"), "\x1a")), err
}
