package sim

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	fuzzFileMark   = "go test fuzz "
	fuzzFileHeader = fuzzFileMark + "v1"
)

// IsFuzzFile reports whether data starts as the files do that go test keeps in testdata/fuzz.
func IsFuzzFile(data []byte) bool {
	const enoughBytes = 1024
	start, err := plaintext.Decode(data[:min(len(data), enoughBytes)])
	return err == nil && strings.HasPrefix(strings.TrimSpace(start), fuzzFileMark)
}

// ParseFuzzFile returns the tape in such a file. The name is for errors.
func ParseFuzzFile(name string, data []byte) (tape []byte, err error) {
	fail := func(line int, format string, args ...any) ([]byte, error) {
		return nil, &scenario.Error{File: name, Line: line, Message: fmt.Sprintf(format, args...)}
	}
	if len(data) > scenario.MaxFileBytes {
		return fail(0, "the file is over the limit of %d bytes", scenario.MaxFileBytes)
	}
	// Go escapes every control character of a tape, so decoding cannot change one.
	text, err := plaintext.Decode(data)
	if err != nil {
		return fail(1, "%v", err)
	}
	number, statements := 0, 0
	for line := range strings.Lines(text) {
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
			value, err := strconv.Unquote(strings.TrimSpace(literal))
			if !opens || !closes || err != nil || strings.HasPrefix(strings.TrimSpace(literal), "'") {
				return fail(number, `a tape is written []byte("...")`)
			}
			tape = []byte(value)
		default:
			return fail(number, "there is a second value, so the file is for a fuzz target that takes no tape")
		}
	}
	if statements < 2 {
		return fail(0, "the file holds no tape")
	}
	return tape, nil
}
