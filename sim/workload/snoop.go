package workload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// snoopTool is a tool that prints a row for each request as it completes. A task's name may be
// empty or have spaces, and options add columns, so a row is matched by its end. The patterns
// ignore case, and are for a line with single spaces.
type snoopTool struct {
	name, columns string
	header        *regexp.Regexp
	// row has the groups device, type, sector and bytes.
	row *regexp.Regexp
	// rowStart tells a damaged row from prose.
	rowStart *regexp.Regexp
}

var (
	// biosnoop is that of bcc or libbpf-tools. After BYTES, -P adds a letter and -Q a time.
	biosnoop = snoopTool{
		name: "biosnoop", columns: "TIME COMM PID DISK T SECTOR BYTES LAT(ms)",
		header:   regexp.MustCompile(`(?i)^time\S* (?:.* )?comm pid (?:.* )?lat\(ms\)$`),
		row:      regexp.MustCompile(`(?i) \d+ (?:(?P<device>[^\d ]\S*) )?(?P<type>[RWDFNZ][A-Z]{0,8}) (?P<sector>-?\d+) (?P<bytes>\d+)(?: ?[SR?])?(?: -?\d+\.\d+){1,2}$`),
		rowStart: regexp.MustCompile(`^(?:\d+\.\d{6,9}|\d\d:\d\d:\d\d\.\d{3})(?: |$)`),
	}
	// iosnoop is that of perf-tools. Before COMM, -s and -t each add a time.
	iosnoop = snoopTool{
		name: "iosnoop", columns: "COMM PID TYPE DEV BLOCK BYTES LATms",
		header:   regexp.MustCompile(`(?i)comm pid type dev block bytes latms$`),
		row:      regexp.MustCompile(`(?i) (?P<type>[RWDFNZ][A-Z]{0,8}) (?P<device>\d+,\d+) (?P<sector>\S+) (?P<bytes>\S+) -?\d+[.,]\d+$`),
		rowStart: regexp.MustCompile(`(?i)^\d+\.\d{6}(?: |$)| \d+ [RWDFNZ][A-Z]{0,8} \d+,\d*(?: |$)`),
	}
)

// rowEnd is a count of bytes and a latency, which before a row's type can only be the end of another row.
var rowEnd = regexp.MustCompile(`\d \d+ (?:[SR?] )?\d+\.\d\d`)

func (s *snoopTool) format() traceFormat {
	return traceFormat{name: s.name, title: s.name + "'s output", score: s.score, newReader: func(im *importer) formatReader {
		return &snoopReader{im, s, newConverter(im.name, &im.options, "device")}
	}}
}

func (s *snoopTool) score(lines []traceLine) int {
	return countLines(lines, func(l traceLine) bool {
		text := strings.Join(l.fields, " ")
		return s.row.MatchString(text) || s.header.MatchString(text)
	})
}

type snoopReader struct {
	*importer
	tool      *snoopTool
	converter *converter
}

func (t *snoopReader) String() string { return t.tool.name }

func (t *snoopReader) finish(int) (*converter, error) { return t.converter, nil }

func (t *snoopReader) read(l traceLine) (lineKind, error) {
	text := strings.Join(l.fields, " ")
	if m := t.tool.row.FindStringSubmatch(text); m != nil {
		if before := strings.TrimSuffix(text, m[0]); rowEnd.MatchString(before) {
			return record, errRunTogether
		}
		group := func(name string) string { return m[t.tool.row.SubexpIndex(name)] }
		r, err := newSnoopedRequest(group("device"), group("type"), group("sector"), group("bytes"))
		if err != nil {
			return record, err
		}
		before := t.converter.builder.requests
		err = r.addTo(t.converter, l.number)
		if t.tool == &biosnoop && group("type") == "R" && group("bytes") != "0" && t.converter.builder.requests > before {
			t.notes.add(l.number, "R is taken as a read, though bcc's biosnoop also prints it for a discard or a write-zeroes")
		}
		return record, err
	}
	switch {
	case t.tool.header.MatchString(text):
		return heading, checkSnoopHeader(text)
	case reportsLoss(text):
		t.notes.add(l.number, lostEventsNote)
		return ignored, nil
	case t.tool.rowStart.MatchString(text):
		return record, fmt.Errorf("the line is cut short or damaged: %s prints %s", t.tool.name, t.tool.columns)
	case strings.HasPrefix(text, "Tracing block I/O") || strings.HasPrefix(text, "Ending tracing"):
		return separator, nil
	}
	return prose, nil
}

func checkSnoopHeader(text string) error {
	if text = strings.ToUpper(text); strings.Contains(text, "SECTOR BYTES") || strings.Contains(text, "BLOCK BYTES") {
		return nil
	}
	return errors.New("the columns SECTOR and BYTES are missing, as in bpftrace's biosnoop, so the requests cannot be placed; use the biosnoop of bcc or libbpf-tools")
}

// unknownDisks are what biosnoop prints for a disk whose name it has not found.
var unknownDisks = []string{"", "?", "<unknown>", "unknown"}

func newSnoopedRequest(device, rwbs, sectorText, bytesText string) (kernelRequest, error) {
	sector, sectorErr := parseSector(sectorText)
	bytes, bytesErr := parseNumber("the count of bytes", bytesText)
	if err := cmp.Or(sectorErr, bytesErr); err != nil {
		return kernelRequest{}, err
	}
	rwbs = strings.ToUpper(rwbs)
	switch {
	case slices.Contains(unknownDisks, strings.ToLower(device)) && (sector == 0 || sector == noSector):
		return kernelRequest{note: "a request whose disk and sector the tool did not see is left out"}, nil
	case bytes == 0 && (rwbs[0] == 'W' && sector == 0 || strings.Contains("RW", rwbs[:1]) && sector == noSector):
		// bcc has only R and W, and iosnoop takes the type from the completion, which has lost its F.
		return kernelRequest{access{source: device}, true, "a request with no bytes and no position is taken as a flush"}, nil
	}
	return newBlockRequest(cmp.Or(device, "?"), rwbs, sector, bytes)
}
