// Package texttest gives tests a file's text, and a text in the forms that editors and shells save
// it in.
package texttest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

// NoMark is part of the error that every reader gives for UTF-16 with no byte order mark.
const NoMark = "UTF-16 with no byte order mark"

// ReadFile returns the text of the file at the joined path.
func ReadFile(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

// UTF16 encodes text. The result has a byte order mark only if text starts with U+FEFF.
func UTF16(text string, order binary.ByteOrder) string {
	data, _ := binary.Append(nil, order, utf16.Encode([]rune(text))) // It cannot fail on a []uint16.
	return string(data)
}

// Variants returns, by name, the forms of text that must all read the same as text does.
func Variants(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"unchanged":       text,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"CRCRLF":          strings.ReplaceAll(text, "\n", "\r\r\n"),
		"no last newline": strings.TrimSuffix(text, "\n"),
		"Ctrl-Z":          crlf + "\x1a",
		"BOM":             "\ufeff" + text,
		"BOM and CRLF":    "\ufeff" + crlf,
		"two BOMs":        "\ufeff\ufeff" + text,
		"UTF-16LE":        UTF16("\ufeff"+crlf, binary.LittleEndian),
		"UTF-16BE":        UTF16("\ufeff"+text, binary.BigEndian),
	}
}

// Unmarked returns text as UTF-16 with no byte order mark, in both byte orders.
func Unmarked(text string) []string {
	return []string{UTF16(text, binary.LittleEndian), UTF16(text, binary.BigEndian)}
}
