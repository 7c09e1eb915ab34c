package sim

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	fuzzFileMark   = "go test fuzz "
	fuzzFileHeader = fuzzFileMark + "v1"
)

// IsFuzzFile reports whether data starts as the files do that go test keeps in testdata/fuzz.
func IsFuzzFile(data []byte) bool {
	const enoughBytes = 1024
	return strings.HasPrefix(strings.TrimSpace(fuzzFileText(data[:min(len(data), enoughBytes)])), fuzzFileMark)
}

// ParseFuzzFile returns the tape in such a file. The name is for errors.
func ParseFuzzFile(name string, data []byte) (tape []byte, err error) {
	fail := func(line int, format string, args ...any) ([]byte, error) {
		return nil, &scenario.Error{File: name, Line: line, Message: fmt.Sprintf(format, args...)}
	}
	if len(data) > scenario.MaxFileBytes {
		return fail(0, "the file is over the limit of %d bytes", scenario.MaxFileBytes)
	}
	number, statements := 0, 0
	for line := range strings.Lines(fuzzFileText(data)) {
		number++
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		switch statements++; statements {
		case 1:
			if line != fuzzFileHeader {
				return fail(number, "the first line must be %q", fuzzFileHeader)
			}
		case 2:
			literal, opens := strings.CutPrefix(line, "[]byte(")
			literal, closes := strings.CutSuffix(literal, ")")
			text, err := strconv.Unquote(strings.TrimSpace(literal))
			if !opens || !closes || err != nil || strings.HasPrefix(strings.TrimSpace(literal), "'") {
				return fail(number, `a tape is written []byte("...")`)
			}
			tape = []byte(text)
		default:
			return fail(number, "there is a second value, so the file is for a fuzz target that takes no tape")
		}
	}
	if statements < 2 {
		return fail(0, "the file holds no tape")
	}
	return tape, nil
}

// fuzzFileText undoes what an editor may have done. Go escapes every control character
// of a tape, so a zero byte shows UTF-16, and a carriage return ends a line.
func fuzzFileText(data []byte) string {
	text := string(data)
	if zero := bytes.IndexByte(data[:min(len(data), 4)], 0); zero >= 0 {
		order := [...]binary.ByteOrder{binary.BigEndian, binary.LittleEndian}[zero%2]
		var units []uint16
		for ; len(data) >= 2; data = data[2:] {
			units = append(units, order.Uint16(data))
		}
		text = string(utf16.Decode(units))
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\ufeff"))
}
