package syntax

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// normalise returns a text file, however it was saved, as UTF-8 with LF after
// every line and no byte order mark.
func normalise(source []byte) (string, *Error) {
	tooLarge := errorAt(Place{1, 1}, "the specification is larger than the limit of %d bytes", MaxSourceBytes)
	if len(source) > MaxSourceBytes {
		return "", tooLarge
	}
	text := lineEnds.Replace(strings.TrimLeft(decode(source), "\ufeff"))
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	// What is accepted must be accepted again once it is printed.
	if len(text) > MaxSourceBytes {
		return "", tooLarge
	}
	return text, nil
}

func decode(source []byte) string {
	order := utf16Order(source)
	if order == nil {
		// A comment may be in a legacy encoding. Anywhere else the lexer objects.
		return strings.ToValidUTF8(string(source), "\ufffd")
	}
	units := make([]uint16, len(source)/2)
	for i := range units {
		units[i] = order.Uint16(source[2*i:])
	}
	text := string(utf16.Decode(units))
	if len(source)%2 != 0 {
		text += "\ufffd"
	}
	return text
}

// utf16Order knows UTF-16 by its mark or, as a specification starts in ASCII,
// by a zero byte. It returns nil for any other encoding.
func utf16Order(source []byte) binary.ByteOrder {
	switch {
	case len(source) < 2:
		return nil
	case bytes.HasPrefix(source, []byte{0xff, 0xfe}) || source[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(source, []byte{0xfe, 0xff}) || source[0] == 0:
		return binary.BigEndian
	}
	return nil
}
