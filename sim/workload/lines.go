package workload

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/doorbell/doorbell/internal/textfile"
)

// maxLineBytes leaves room for the longest path.
const maxLineBytes = 16 << 10

// eachLine visits the lines of a text, however it was saved, and returns how many
// there are. It gives an error the file's name and the line.
func eachLine(name string, r io.Reader, visit func(line int, text string) error) (lines int, err error) {
	text, err := textfile.NewReader(r)
	if err != nil {
		return 0, &Error{File: name, Message: err.Error()}
	}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, maxLineBytes), maxLineBytes)
	scanner.Split(splitLines)
	for scanner.Scan() {
		lines++
		// Files that were joined have a mark at each start, and DOS puts Ctrl-Z at the end.
		line := strings.TrimSuffix(strings.TrimLeft(scanner.Text(), "\ufeff"), "\x1a")
		if strings.Contains(line, "\x1b[") {
			line = colours.ReplaceAllString(line, "")
		}
		if strings.IndexByte(line, 0) >= 0 {
			err = errBinary
		} else {
			err = visit(lines, line)
		}
		if placed, ok := errors.AsType[*Error](err); ok && scanner.Err() == nil {
			return lines, placed
		} else if err != nil {
			// A read that failed leaves half a line, and is the better explanation.
			return lines, &Error{File: name, Line: lines, Message: errorMessage(scanner.Err(), err)}
		}
	}
	if scanner.Err() != nil {
		return lines, &Error{File: name, Line: lines + 1, Message: errorMessage(scanner.Err(), nil)}
	}
	return lines, nil
}

// colours are what grep --color=always leaves in a trace that it has filtered.
var colours = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

var errBinary = errors.New("this is not text; if it is what blktrace wrote, give what blkparse prints of it, and for perf or trace-cmd what perf script or trace-cmd report prints")

func errorMessage(reading, parsing error) string {
	switch {
	case errors.Is(reading, bufio.ErrTooLong):
		return fmt.Sprintf("the line is over the limit of %d bytes", maxLineBytes)
	case errors.Is(reading, io.ErrUnexpectedEOF):
		return "the file is cut short"
	case reading != nil:
		return reading.Error()
	}
	return parsing.Error()
}

// splitLines refuses binary data before it can fill the scanner's buffer and be taken for a long line.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if advance, line, err = textfile.ScanLines(data, atEOF); advance == 0 && !bytes.ContainsRune(data, '\r') && bytes.IndexByte(data, 0) >= 0 {
		return 0, nil, errBinary
	}
	return advance, line, err
}
