package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// traceFormat is a kind of trace that Import reads.
type traceFormat struct {
	// name is what --format calls it, and title what a message does.
	name, title string
	// Each format has one of these two. startsAt is for one that a single line identifies. score is for the
	// others, and is higher the more of the lines fit; it is zero if none does.
	startsAt func(fields []string) bool
	score    func(lines []traceLine) int

	newReader                  func(*importer) formatReader
	takesAction, takesLBABytes bool
}

var formats = []traceFormat{
	{name: "fio", title: "a fio iolog", startsAt: isFioHeader, newReader: newFioReader},
	{name: "blkparse", title: "blkparse's default output", startsAt: startsBlkparse, newReader: newBlkparseReader, takesAction: true},
	{name: "ftrace", title: "block or NVMe events from ftrace or perf", score: scoreFtrace, newReader: newFtraceReader, takesAction: true, takesLBABytes: true},
	biosnoop.format(), iosnoop.format(),
	msrTable.format(), spcTable.format(), alibabaTable.format(), disksimTable.format(), tencentTable.format(),
}

// startsBlkparse passes over a DiskSim row whose time has a decimal comma, which starts as an event does.
func startsBlkparse(fields []string) bool {
	return isBlkparseEvent(fields) && (len(fields) != len(disksimTable.columns) || !isDigits(fields[3]))
}

// formatNamed returns nil for an unknown name.
func formatNamed(name string) *traceFormat {
	if name == "perf" { // It prints the same events as ftrace.
		name = "ftrace"
	}
	if at := slices.IndexFunc(formats, func(f traceFormat) bool { return f.name == name }); at >= 0 {
		return &formats[at]
	}
	return nil
}

func formatNames() string {
	var names []string
	for _, f := range formats {
		names = append(names, f.name)
	}
	return strings.Replace(strings.Join(names, ", "), "ftrace", "ftrace, perf", 1)
}

const (
	// maxHeldBytes bounds the lines that the format is chosen by. It is room for over a thousand.
	maxHeldBytes = 256 << 10
	// heldLineBytes is roughly what a line costs to hold, apart from its text.
	heldLineBytes = 64
)

// detect takes each line until the format is known. One row of numbers says little, and may be
// part of the text above a trace, so lines are held until there are enough to choose by.
func (im *importer) detect(l traceLine) error {
	if strings.EqualFold(l.fields[0], fileFormat.Keyword()) {
		return errors.New("this is a workload already; give it to --workload")
	}
	named := formatNamed(im.options.Format)
	for i := range formats {
		if f := &formats[i]; (named == nil || named == f) && f.startsAt != nil && f.startsAt(l.fields) {
			if err := im.release(); err != nil { // There is no reader yet, so what came before is prose.
				return err
			}
			im.held = []traceLine{l}
			return im.start(f)
		}
	}
	im.held, im.heldBytes = append(im.held, l), im.heldBytes+len(l.text)+heldLineBytes
	if im.heldBytes < maxHeldBytes {
		return nil
	}
	return im.chooseFormat()
}

// chooseFormat starts the format that the held lines fit best. If none fits, they are prose.
func (im *importer) chooseFormat() error {
	if named := formatNamed(im.options.Format); named != nil {
		if named.score == nil || len(im.held) == 0 {
			return im.release()
		}
		return im.start(named)
	}
	lines := slices.DeleteFunc(slices.Clone(im.held), func(l traceLine) bool { return im.isComment(l.text) })
	var best, rival *traceFormat
	bestScore := 0
	for i := range formats {
		if formats[i].score == nil {
			continue
		}
		if score := formats[i].score(lines); score > bestScore {
			best, rival, bestScore = &formats[i], nil, score
		} else if score == bestScore {
			rival = &formats[i]
		}
	}
	switch {
	case best == nil:
		return im.release()
	case rival != nil:
		first := slices.IndexFunc(lines, func(l traceLine) bool { return best.score([]traceLine{l}) > 0 })
		return im.errorAt(lines[max(first, 0)].number, fmt.Errorf("this could be %s or %s; say which with --format %s or --format %s",
			best.title, rival.title, best.name, rival.name))
	}
	return im.start(best)
}

// start reads the held lines, and all that follow, in a format.
func (im *importer) start(f *traceFormat) error {
	switch line := im.held[0].number; {
	case im.options.Action != "" && !f.takesAction:
		return im.errorAt(line, fmt.Errorf("--action is for blkparse, ftrace and perf, and this is %s", f.title))
	case im.options.LBABytes != 0 && !f.takesLBABytes:
		return im.errorAt(line, fmt.Errorf("--lba-bytes is for nvme_setup_cmd, SPC and DiskSim, and this is %s", f.title))
	}
	im.formatReader = f.newReader(im)
	return im.release()
}

// release passes on the held lines.
func (im *importer) release() error {
	held := im.held
	im.held, im.heldBytes = nil, 0
	for _, l := range held {
		if err := im.take(l); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) notATrace() error {
	wanted := "any of the formats " + formatNames() + "; for a table, --format NAME shows which column is at fault"
	if named := formatNamed(im.options.Format); named != nil {
		wanted = named.title
	}
	return &Error{File: im.name, Line: im.prose.Line, Message: "not a trace that import can read: no line fits " + wanted}
}

// countLines is the score of a format whose lines can be told one by one.
func countLines(lines []traceLine, fits func(traceLine) bool) (count int) {
	for _, l := range lines {
		if fits(l) {
			count++
		}
	}
	return count
}
