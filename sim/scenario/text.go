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
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		text = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		text = decodeUTF16(data, binary.BigEndian)
	default:
		text = string(data)
	}
	text = strings.TrimSuffix(strings.TrimLeft(text, "\ufeff"), "\x1a")
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

// splitWords returns a line's words in lower case, without its comment. Space
// around an equals sign does not part words.
func splitWords(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	line = strings.Join(strings.Fields(strings.ToLower(line)), " ")
	return strings.Fields(strings.ReplaceAll(strings.ReplaceAll(line, " =", "="), "= ", "="))
}
