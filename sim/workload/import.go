package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
)

// ImportOptions decide what a trace leaves ambiguous. Without them, such a trace is refused or
// gets a note.
type ImportOptions struct {
	// Format is one of fio, blkparse, ftrace, perf, biosnoop, iosnoop, msr, spc, alibaba, disksim and
	// tencent. Empty means the one that the trace's lines fit.
	Format string
	// Source keeps the requests of one file, or of one device such as "259,0".
	Source string
	// Join keeps those of all, each in its own 16 TiB of the device.
	Join bool
	// Action is the stage of a blkparse trace to take: Q, D or C. Empty means the first of these that it has.
	// For ftrace and perf it may also be an event's name, such as nvme_setup_cmd.
	Action string
	// LBABytes is the size of the blocks that nvme_setup_cmd, SPC and DiskSim count in, which those
	// traces do not state. Zero means 512, with a note.
	LBABytes int
	// BlockBytes is what requests must be aligned to: a power of two from 512, the default, to 4096.
	BlockBytes int
	// Widen grows an unaligned request to whole blocks, where it would be refused.
	Widen bool
}

func (o *ImportOptions) validate() error {
	switch {
	case o.Source != "" && o.Join:
		return errors.New("--source keeps one file or device and --join all, so they do not go together")
	case o.Format != "" && formatNamed(o.Format) == nil:
		return fmt.Errorf("--format is %q: want one of %s", o.Format, formatNames())
	case o.Action != "" && tracepointFor(o.Action) < 0:
		return fmt.Errorf("--action is %q: want Q, D or C, or for ftrace and perf one of %s", o.Action, tracepointNames())
	case o.LBABytes != 0 && (o.LBABytes < SectorBytes || o.LBABytes > maxLBABytes || o.LBABytes&(o.LBABytes-1) != 0):
		return fmt.Errorf("--lba-bytes is %d: want a power of two from %d to %d", o.LBABytes, SectorBytes, maxLBABytes)
	case !slices.Contains([]int{512, 1024, 2048, maxBlockBytes}, o.BlockBytes):
		return fmt.Errorf("--block-bytes is %d: want 512, 1024, 2048 or 4096", o.BlockBytes)
	}
	return nil
}

// Imported is a trace as a workload.
type Imported struct {
	Workload *Workload
	// Format names the format that was detected.
	Format string
	// Notes account for all that was left out or changed, in the order of their lines.
	Notes []Note
}

// Note is one thing that an import did to some lines of a trace.
type Note struct {
	// Line is the first of them.
	Line    int
	Lines   uint64
	Message string
}

// withLine returns the note with one more line counted.
func (n Note) withLine(line int) Note { return Note{cmp.Or(n.Line, line), n.Lines + 1, n.Message} }

// notes has one entry for each distinct message. There are few, so a search is cheap.
type notes []Note

func (n *notes) add(line int, message string) { n.addMany(Note{line, 1, message}) }

func (n *notes) addMany(note Note) {
	for i := range *n {
		if same := &(*n)[i]; same.Message == note.Message {
			same.Line, same.Lines = min(same.Line, note.Line), same.Lines+note.Lines
			return
		}
	}
	*n = append(*n, note)
}

// traceLine is a line that is not blank, without the marks that mail or a terminal put before it.
type traceLine struct {
	number int
	text   string
	fields []string
	// quoteDepth is the number of e-mail quote marks (>) that it had.
	quoteDepth int
}

// formatReader reads the lines of one format.
type formatReader interface {
	fmt.Stringer
	read(traceLine) (lineKind, error)
	// finish is called after the last line, and returns the converter that holds the requests.
	finish(lines int) (*converter, error)
}

type lineKind uint8

const (
	// prose is a line that is not in the trace's format. It may come before or after a trace, but not
	// inside one.
	prose lineKind = iota
	// record is a line of the trace itself.
	record
	// separator is prose that shows where one trace ends and another may start, such as a summary's
	// heading.
	separator
	// heading is a record that starts a trace, so prose may come before it.
	heading
	// ignored is a line that the reader has accounted for, and that may be anywhere.
	ignored
)

// Import reads a trace in any of the formats that [ImportOptions] lists, in bounded memory. The
// name is for messages. A fault in the trace is an [*Error].
func Import(name string, r io.Reader, options ImportOptions) (*Imported, error) {
	options.Format, options.Action = strings.ToLower(options.Format), strings.ToUpper(options.Action)
	options.BlockBytes = cmp.Or(options.BlockBytes, SectorBytes)
	if err := options.validate(); err != nil {
		return nil, err
	}
	im := &importer{name: name, options: options}
	lines, err := eachLine(name, r, im.read)
	if err == nil && im.formatReader == nil {
		err = im.chooseFormat()
	}
	if err != nil {
		return nil, err
	}
	if !im.inTrace {
		return nil, im.notATrace()
	}
	im.skipProse("text after the trace is skipped")
	converted, err := im.formatReader.finish(lines)
	if err != nil {
		return nil, err
	}
	workload, err := converted.finish()
	if err != nil {
		return nil, err
	}
	all := append(im.notes, converted.notes...)
	slices.SortStableFunc(all, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })
	return &Imported{workload, im.formatReader.String(), all}, nil
}

type importer struct {
	name         string
	options      ImportOptions
	formatReader formatReader
	// held has the lines that wait for the format to be chosen.
	held      []traceLine
	heldBytes int
	notes     notes
	// prose counts the lines of prose since the latest record. Its Message is the text of the first.
	prose              Note
	inTrace, separator bool
	// quoteDepth is that of the latest record.
	quoteDepth int
}

func (im *importer) read(line int, text string) error {
	text, quoteDepth := unquote(text)
	text = strings.TrimSpace(trimTerminalNoise(text))
	switch l := (traceLine{line, text, strings.Fields(text), quoteDepth}); {
	case text == "":
		return nil
	case im.formatReader == nil:
		return im.detect(l)
	default:
		return im.take(l)
	}
}

// take passes a line to the format's reader, if there is one yet, and keeps track of the prose around the trace.
func (im *importer) take(l traceLine) (err error) {
	kind := prose
	switch {
	case im.isComment(l.text):
		if _, isFtrace := im.formatReader.(*ftraceReader); isFtrace && reportsOverwrites(l.text) {
			im.notes.add(l.number, lostEventsNote)
		}
		im.notes.add(l.number, "a comment is skipped")
		return nil
	case im.inTrace && isElision(l.text):
		im.notes.add(l.number, "this marks lines that were cut out, so the trace is an excerpt")
		return nil
	case im.formatReader != nil:
		if kind, err = im.formatReader.read(l); err != nil {
			return im.errorAt(l.number, err)
		}
	}
	switch {
	case kind == ignored:
		return nil
	case kind == prose || kind == separator:
		im.separator = im.separator || kind == separator
		im.prose = Note{cmp.Or(im.prose.Line, l.number), im.prose.Lines + 1, cmp.Or(im.prose.Message, l.text)}
		return nil
	case !im.inTrace:
		im.skipProse("text before the trace is skipped")
	case l.quoteDepth != im.quoteDepth:
		im.notes.add(l.number, "the depth of quoting changes, so what follows may repeat requests; they are kept too")
		fallthrough
	case im.separator || kind == heading:
		im.skipProse("text between two traces is skipped")
	case im.prose.Lines > 0:
		return &Error{File: im.name, Line: im.prose.Line, Message: fmt.Sprintf(
			"%.60q is inside the trace, and is not a line of one; mend it, or start it with # to skip it", im.prose.Message)}
	}
	im.inTrace, im.separator, im.quoteDepth = true, false, l.quoteDepth
	return nil
}

// errRunTogether is for text from a web page that has lost its line ends. Only one request of it would be read.
var errRunTogether = errors.New("several lines have run together; put each request on a line of its own")

func (im *importer) isComment(text string) bool {
	_, isTable := im.formatReader.(*tableReader)
	return strings.HasPrefix(text, "#") && !(isTable && spreadsheetError.MatchString(text))
}

// errorAt gives an error its place, unless it has one.
func (im *importer) errorAt(line int, err error) *Error {
	if placed, ok := errors.AsType[*Error](err); ok {
		return placed
	}
	return &Error{File: im.name, Line: line, Message: err.Error()}
}

func (im *importer) skipProse(message string) {
	if im.prose.Lines > 0 {
		im.notes.addMany(Note{im.prose.Line, im.prose.Lines, message})
	}
	im.prose = Note{}
}

// String returns the message and the count of lines. The caller adds the file and the line.
func (n Note) String() string {
	return fmt.Sprintf("%s (%s)", n.Message, words.Plural(n.Lines, "line"))
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
