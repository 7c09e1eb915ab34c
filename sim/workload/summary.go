package workload

import (
	"regexp"
	"strconv"
	"strings"
)

const (
	// maxBlockTextBytes is several times what blkparse prints under one heading.
	maxBlockTextBytes = 4 << 10
	// maxFigure keeps sums from overflowing. blkparse prints more only when a total of its own has gone below zero.
	maxFigure = 1 << 44
)

// interval is a number that is known only to lie between two bounds, both included.
type interval struct{ low, high int64 }

func exactly(n int64) interval { return interval{n, n} }

func (s interval) plus(other interval) interval {
	return interval{s.low + other.low, s.high + other.high}
}

// figure is a number that a summary may lack, or have in a form that cannot be read.
type figure struct {
	interval
	unknown bool
}

func (f figure) plus(other figure) figure {
	return figure{f.interval.plus(other.interval), f.unknown || other.unknown}
}

// summaryFigures is what a summary says of one stage.
type summaryFigures struct {
	// reads and writes count the events other than pass-through commands. Flushes and discards are among them.
	reads, writes, kib figure
	passThrough        interval
	// requeues is set for the issued stage, whose kib is net of them.
	requeues figure
	// inflated says that blkparse has added other events to kib, so the trace may have less.
	inflated bool
}

func (s summaryFigures) plus(other summaryFigures) summaryFigures {
	return summaryFigures{s.reads.plus(other.reads), s.writes.plus(other.writes), s.kib.plus(other.kib),
		s.passThrough.plus(other.passThrough), s.requeues.plus(other.requeues), s.inflated || other.inflated}
}

// summaryBlock is the rows under a heading such as "CPU3 (8,0):" or "Total (sda):".
type summaryBlock struct {
	line int
	// name is the device's number if blkparse read a pipe, and otherwise the name of its input. A total has no cpu.
	name, cpu string
	stages    [len(stages)]summaryFigures
}

// summary reads what blkparse prints after the events. It passes over
// the blocks for each process that -s adds, which have other headings.
type summary struct {
	blocks []summaryBlock
	// text is that of the last block so far, in one line, so that it does not matter where a mailer has wrapped it.
	text []byte
	open bool
	// ended has the names whose "Events" line has passed. A later block of such a name is of another run.
	ended map[string]bool
}

var (
	summaryHeading = regexp.MustCompile(`^(?:cpu ?(\d{1,8})|total) \((.{1,256})\):$`)
	summaryEnd     = regexp.MustCompile(`^events \((.{0,256}?)(?:\):|$)`)
)

func (s *summary) begun() bool { return len(s.blocks) > 0 }

// read takes a line that is not an event, and reports whether it starts or ends a block of a
// summary.
func (s *summary) read(line int, fields []string) bool {
	text := strings.ToLower(strings.Join(fields, " "))
	if heading := summaryHeading.FindStringSubmatch(text); heading != nil {
		s.closeBlock()
		if s.open = !s.ended[heading[2]] && len(s.blocks) < maxDeviceCPUPairs; s.open {
			s.blocks = append(s.blocks, summaryBlock{line: line, name: heading[2], cpu: heading[1]})
		}
		return true
	}
	if end := summaryEnd.FindStringSubmatch(text); end != nil {
		if s.open {
			if s.ended == nil {
				s.ended = map[string]bool{}
			}
			s.ended[end[1]] = true
		}
		s.closeBlock()
		return true
	}
	if s.open && len(s.text) < maxBlockTextBytes {
		s.text = append(append(s.text, ' '), text...)
	}
	return false
}

func (s *summary) closeBlock() {
	if s.open {
		s.blocks[len(s.blocks)-1].stages = parseRows(string(s.text))
	}
	s.open, s.text = false, s.text[:0]
}

// finish returns the blocks that count each event once: a name's total, or else those of its CPUs.
func (s *summary) finish() (blocks []summaryBlock) {
	s.closeBlock()
	hasTotal := map[string]bool{}
	for _, b := range s.blocks {
		hasTotal[b.name] = hasTotal[b.name] || b.cpu == ""
	}
	for _, b := range s.blocks {
		if b.cpu == "" || !hasTotal[b.name] {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// groupedDigits is a number as any locale groups it: 1,234,567 or 1.234.567 or 1 234 567 or 12,34,567.
const groupedDigits = `(\d+(?:\W\d{2,3})*)`

var groupMark = regexp.MustCompile(`\D`)

// summaryCell is half a row, such as "writes queued: 1,002k, 4,008mib" or "pc reads compl.: 3".
// A count that is followed by a comma and no size has been cut off, perhaps in the middle.
var summaryCell = regexp.MustCompile(`(pc )?(read|write)s? (queued|disp|compl|req|merges)[a-z.]*: ` +
	groupedDigits + `([kmgtp]?)(?:, ` + groupedDigits + ` ?([kmgtp])ib|\s|$)`)

type cell struct{ count, kib figure }

func parseRows(text string) (all [len(stages)]summaryFigures) {
	cells := map[string]cell{}
	for _, m := range summaryCell.FindAllStringSubmatch(text, -1) {
		label := m[1] + m[2] + " " + m[3]
		if _, repeated := cells[label]; !repeated {
			cells[label] = cell{parseFigure(m[4], m[5], 1), parseFigure(m[6], m[7], 1000)}
		}
	}
	find := func(label string) cell {
		if c, found := cells[label]; found {
			return c
		}
		return cell{figure{unknown: true}, figure{unknown: true}}
	}
	for stage, row := range [...]string{queuedStage: "queued", issuedStage: "disp", completedStage: "compl"} {
		read, write := find("read "+row), find("write "+row)
		all[stage] = summaryFigures{reads: read.count, writes: write.count, kib: read.kib.plus(write.kib),
			passThrough: find("pc read " + row).count.plus(find("pc write " + row).count).interval}
	}
	all[issuedStage].requeues = find("read req").count.plus(find("write req").count)
	// blkparse adds queued pass-through reads to the size of the others. The early
	// versions that give no size for merges add those to what was queued a second time.
	merges := find("read merges")
	all[queuedStage].inflated = find("pc read queued").count.high > 0 || !merges.count.unknown && merges.kib.unknown
	return all
}

// parseFigure reads a number as a count of ones, or of thousands. Above a million, blkparse divides
// by 1000, rounds down and moves to the next of K, M, G and P. So its MiB is 1000 KiB, and its P stands for T.
func parseFigure(digits, prefix string, of int64) figure {
	n, err := strconv.ParseInt(groupMark.ReplaceAllString(digits, ""), 10, 64)
	unit := max(prefixValues[prefix]/of, 1)
	if err != nil || n > maxFigure/unit {
		return figure{unknown: true}
	}
	return figure{interval: interval{n * unit, (n+1)*unit - 1}}
}

var prefixValues = map[string]int64{"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e12}
