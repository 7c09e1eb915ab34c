package workload

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/internal/textfile"
	"github.com/doorbell/doorbell/sim/scenario"
)

var fileFormat = textfile.Format{Name: "workload", Version: 1}

// trailer is the last line. It tells a whole file from one that was cut short.
const trailer = "end"

// Open reads the workload file at a path.
func Open(path string) (*Workload, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read reads a workload file to its end. The name is for messages.
func Read(name string, r io.Reader) (*Workload, error) {
	b, sawHeader, sawTrailer := newBuilder(name), false, false
	lines, err := eachLine(name, r, func(line int, text string) error {
		text, _, _ = strings.Cut(text, "#")
		switch fields := strings.Fields(strings.ToLower(text)); {
		case len(fields) == 0:
		case !sawHeader:
			sawHeader = true
			return checkHeader(fields)
		case sawTrailer:
			return fmt.Errorf("this comes after the line %q", trailer)
		case len(fields) == 1 && fields[0] == trailer:
			sawTrailer = true
		default:
			request, err := parseRequest(fields)
			if err != nil {
				return err
			}
			b.add(request, line)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case b.requests == 0:
		return nil, &Error{File: name, Message: "the workload has no request"}
	case !sawTrailer:
		return nil, &Error{File: name, Line: lines, Message: fmt.Sprintf("the file is cut short: its last line must be %q", trailer)}
	}
	return b.finish()
}

func checkHeader(fields []string) error {
	err := fileFormat.CheckHeader(fields)
	if err != nil && fields[0] != fileFormat.Keyword() {
		return fmt.Errorf("%w; doorbell import makes a workload from a trace", err)
	}
	return err
}

func parseRequest(fields []string) (r Request, err error) {
	code := slices.IndexFunc(verbs[:], func(v scenario.Verb) bool { return v.String() == fields[0] })
	if code < 0 {
		return r, fmt.Errorf("%.40q is unknown; a line starts with read, write, flush, write-zeroes or discard", fields[0])
	}
	r.Verb = verbs[code]
	form, count := " SECTOR SECTORS", 3
	switch r.Verb {
	case scenario.Flush:
		form, count = "", 1
	case scenario.Write, scenario.WriteZeroes:
		form += " [durable]"
		if r.Durable = fields[len(fields)-1] == "durable"; r.Durable {
			count++
		}
	}
	if len(fields) != count {
		return r, fmt.Errorf("the form is: %v%s", r.Verb, form)
	}
	if r.Verb == scenario.Flush {
		return r, nil
	}
	if r.Sector, err = parseNumber("the sector", fields[1]); err != nil {
		return r, err
	}
	if r.Sectors, err = parseNumber("the count of sectors", fields[2]); err != nil {
		return r, err
	}
	switch {
	case r.Sectors == 0:
		err = errors.New("the range is empty")
	case r.Sector > maxSectors || r.Sectors > maxSectors-r.Sector:
		err = fmt.Errorf("the range ends past the limit of %d sectors", uint64(maxSectors))
	case r.Verb != scenario.Discard && r.Sectors > maxFilledSectors:
		err = fmt.Errorf("a %v is at most %d sectors", r.Verb, maxFilledSectors)
	}
	return r, err
}

func parseNumber(what, text string) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is %.40q: want decimal digits, for a number below 2^64", what, text)
	}
	return n, nil
}

// String returns the request as a line of a workload file.
func (r Request) String() string { return string(r.appendTo(nil)) }

func (r Request) appendTo(line []byte) []byte {
	line = append(line, r.Verb.String()...)
	if r.Verb != scenario.Flush {
		line = strconv.AppendUint(append(line, ' '), r.Sector, 10)
		line = strconv.AppendUint(append(line, ' '), r.Sectors, 10)
	}
	if r.Durable {
		line = append(line, " durable"...)
	}
	return line
}

// Write writes the workload's file.
func (w *Workload) Write(to io.Writer) error {
	out := bufio.NewWriter(to)
	fmt.Fprintln(out, fileFormat.Header())
	err := w.each(func(r Request) error {
		_, err := out.Write(append(r.appendTo(out.AvailableBuffer()), '\n'))
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, trailer)
	return out.Flush()
}
