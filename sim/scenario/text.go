package scenario

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// normalize undoes what editors do to a text file: its encoding, its byte order
// mark and its line endings.
func normalize(data []byte) string {
	var text string
	// A scenario starts in ASCII, so a zero byte shows UTF-16 that has no mark.
	switch zero := bytes.IndexByte(data[:min(len(data), 2)], 0); {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), zero == 1:
		text = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), zero == 0:
		text = decodeUTF16(data, binary.BigEndian)
	default:
		text = string(data)
	}
	return lineEnds.Replace(strings.TrimSuffix(strings.TrimLeft(text, "\ufeff"), "\x1a"))
}

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	// Half a character is kept as a wrong one, so that a cut file does not read as a whole one.
	return string(utf16.Decode(units)) + strings.Repeat("\ufffd", len(data)%2)
}

// splitWords returns a line's words in lower case, without its comment. Space
// around an equals sign does not part words.
func splitWords(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	line = strings.Join(strings.Fields(strings.ToLower(line)), " ")
	return strings.Fields(strings.ReplaceAll(strings.ReplaceAll(line, " =", "="), "= ", "="))
}
