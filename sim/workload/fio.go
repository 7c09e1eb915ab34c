package workload

import (
	"errors"
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// fioReader reads what fio's write_iolog writes. A line is a file's name and an action,
// which is followed by an offset and a length if it is I/O. Version 3 puts a time first.
type fioReader struct {
	notes     *notes
	converter *converter
	// version is that of the latest header. fio appends to a log that exists, so there may be several.
	version string
	// names holds the first word of each file's name, by which a damaged line is told from prose.
	names map[string]bool
	// open counts the files that were opened and not closed.
	open int
}

var fioVerbs = map[string]scenario.Verb{
	"read": scenario.Read, "write": scenario.Write, "trim": scenario.Discard,
	"sync": scenario.Flush, "datasync": scenario.Flush, "syncfs": scenario.Flush,
}

var fioOmissions = map[string]string{
	"wait":            "a wait is left out, since each seed draws its own timing",
	"sync_file_range": "sync_file_range is left out, since it makes nothing durable",
	"file_operation":  "an operation on a file as a whole, such as creating it, is left out",
}

var fioOpenCounts = map[string]int{"add": 0, "open": 1, "close": -1}

func isFioHeader(fields []string) bool {
	return len(fields) == 4 && strings.EqualFold(fields[0], "fio") && strings.EqualFold(fields[1], "version") && strings.EqualFold(fields[3], "iolog")
}

func newFioReader(im *importer) formatReader {
	return &fioReader{notes: &im.notes, converter: newConverter(im.name, &im.options, "file"), names: map[string]bool{}}
}

func (l *fioReader) String() string { return "fio iolog, version " + l.version }

func (l *fioReader) read(in traceLine) (lineKind, error) {
	line, fields := in.number, in.fields
	switch {
	case isFioHeader(fields):
		return heading, l.begin(line, fields[2])
	case isBlkparseEvent(fields):
		return record, errors.New("this is from blkparse, in a fio iolog; import the two apart")
	}
	timed := l.version == "3" && isDigits(fields[0])
	if timed {
		fields = fields[1:]
	}
	name, action, numbers := splitFioLine(fields)
	switch {
	case name == nil && len(fields) > 0 && l.names[fields[0]]:
		return record, errors.New("the form is: FILE add|open|close, or FILE read|write|trim|sync|datasync|syncfs|wait OFFSET LENGTH")
	case name == nil:
		return prose, nil
	case l.version == "3" && !timed:
		return record, errors.New("in version 3 a line starts with its time, in decimal digits")
	case len(l.names) < maxSources && len(name[0]) <= maxNameBytes:
		l.names[name[0]] = true
	}

	a := access{source: strings.Join(name, " "), verb: fioVerbs[action]}
	switch {
	case action == "syncfs":
		// It covers every file of a file system, and the name may be that of the mount point.
		l.converter.flushAll(line)
		return record, nil
	case action == "wait" && l.version == "3":
		// fio's table of names has "wait" at the place that syncfs was given.
		l.notes.add(line, "a wait is left out; version 3 has none, but some versions of fio log a syncfs so: change it to syncfs to get a flush")
		return record, nil
	case fioOmissions[action] != "":
		l.notes.add(line, fioOmissions[action])
		return record, nil
	case a.verb == 0:
		l.open += fioOpenCounts[action]
		return record, nil
	}
	var err error
	if a.verb != scenario.Flush {
		if a.offsetBytes, err = parseNumber("the offset", numbers[0]); err == nil {
			a.lengthBytes, err = parseNumber("the length", numbers[1])
		}
	}
	if err != nil {
		return record, err
	}
	return record, l.converter.add(line, a)
}

func (l *fioReader) begin(line int, version string) error {
	if version != "2" && version != "3" {
		return fmt.Errorf("iolog version %.20q is unknown; this doorbell reads versions 2 and 3", version)
	}
	if l.version != "" {
		l.notes.add(line, "another log starts, since fio appends to one that exists; its requests are kept too")
	}
	l.version = version
	return nil
}

// splitFioLine works from the end, since a name may have spaces in it. It returns no name for a line of another form.
func splitFioLine(fields []string) (name []string, action string, numbers []string) {
	if at := len(fields) - 3; at > 0 && strings.ContainsAny(fields[at+1][:1], "0123456789+-") {
		if action = strings.ToLower(fields[at]); fioVerbs[action] != 0 || fioOmissions[action] != "" {
			return fields[:at], action, fields[at+1:]
		}
	}
	if at := len(fields) - 1; at > 0 {
		action = strings.ToLower(fields[at])
		if _, manages := fioOpenCounts[action]; manages || fioVerbs[action] == scenario.Flush {
			return fields[:at], action, nil
		}
	}
	return nil, "", nil
}

func (l *fioReader) finish(lines int) (*converter, error) {
	if l.open > 0 {
		l.notes.add(lines, "a file is still open at the end, so the log may be cut short")
	}
	return l.converter, nil
}
