package trace

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// asUTF8 undoes an editor's UTF-16. A trace starts in ASCII, so a zero byte shows it where there is no mark.
func asUTF8(r io.Reader) io.Reader {
	source := bufio.NewReader(r)
	switch start, _ := source.Peek(2); {
	case len(start) < 2:
	case string(start) == "\xff\xfe", start[1] == 0:
		return &utf16Reader{source: source, order: binary.LittleEndian}
	case string(start) == "\xfe\xff", start[0] == 0:
		return &utf16Reader{source: source, order: binary.BigEndian}
	}
	return source
}

type utf16Reader struct {
	source  *bufio.Reader
	order   binary.ByteOrder
	decoded bytes.Buffer
}

func (r *utf16Reader) Read(into []byte) (int, error) {
	for r.decoded.Len() < len(into) {
		next, err := r.source.Peek(4)
		if len(next) < 2 {
			if r.decoded.Len() == 0 {
				return 0, err
			}
			break
		}
		char, size := rune(r.order.Uint16(next)), 2
		if len(next) == 4 {
			if pair := utf16.DecodeRune(char, rune(r.order.Uint16(next[2:]))); pair != utf8.RuneError {
				char, size = pair, 4
			}
		}
		r.decoded.WriteRune(char)
		_, _ = r.source.Discard(size) // they have been peeked at
	}
	return r.decoded.Read(into)
}

// lineSplitter ends a line at LF, CR or CRLF.
type lineSplitter struct {
	// unended says that the file stopped within the last line.
	unended bool
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		s.unended = true
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}
