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
	// Source keeps the requests of one file, or of one device such as "259,0".
	Source string
	// Join keeps those of all, each in its own 16 TiB of the device.
	Join bool
	// Action is the stage of a blkparse trace to take: Q, D or C. Empty means the first of these that it has.
	Action string
	// BlockBytes is what requests must be aligned to: a power of two from 512, the default, to 4096.
	BlockBytes int
	// Widen grows an unaligned request to whole blocks, where it would be refused.
	Widen bool
}

func (o *ImportOptions) validate() error {
	switch {
	case o.Source != "" && o.Join:
		return errors.New("--source keeps one file or device and --join all, so they do not go together")
	case o.Action != "" && stageOf(o.Action) < 0:
		return fmt.Errorf("--action is %q: want Q, D or C", o.Action)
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

// formatReader reads the lines of one format.
type formatReader interface {
	fmt.Stringer
	read(line int, fields []string) (lineKind, error)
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
)

// Import reads a fio iolog of version 2 or 3, or the default output of blkparse,
// in bounded memory. The name is for messages. A fault in the trace is an [*Error].
func Import(name string, r io.Reader, options ImportOptions) (*Imported, error) {
	options.Action, options.BlockBytes = strings.ToUpper(options.Action), cmp.Or(options.BlockBytes, SectorBytes)
	if err := options.validate(); err != nil {
		return nil, err
	}
	im := &importer{name: name, options: options}
	lines, err := eachLine(name, r, im.read)
	if err != nil {
		return nil, err
	}
	if im.formatReader == nil {
		return nil, &Error{File: name, Line: im.prose.Line, Message: `not a trace: no line is "fio version 2 iolog", ` +
			`"fio version 3 iolog", or an event as blkparse prints it by default`}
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
	notes        notes
	// prose counts the lines of prose since the latest record. Its Message is the text of the first.
	prose              Note
	inTrace, separator bool
	// quoteDepth is the number of e-mail quote marks (>) before the latest record.
	quoteDepth int
}

func (im *importer) read(line int, text string) (err error) {
	text, quoteDepth := unquote(text)
	fields := strings.Fields(trimTerminalNoise(text))
	if len(fields) == 0 {
		return nil
	}
	if im.formatReader == nil {
		if err := im.detect(fields); err != nil {
			return err
		}
	}
	kind := prose
	if strings.HasPrefix(fields[0], "#") {
		im.notes.add(line, "a comment is skipped")
		return nil
	} else if im.inTrace && isElision(text) {
		im.notes.add(line, "this marks lines that were cut out, so the trace is an excerpt")
		return nil
	} else if im.formatReader != nil {
		if kind, err = im.formatReader.read(line, fields); err != nil {
			return err
		}
	}
	switch {
	case kind != record:
		im.separator = im.separator || kind == separator
		im.prose = Note{cmp.Or(im.prose.Line, line), im.prose.Lines + 1, cmp.Or(im.prose.Message, text)}
		return nil
	case !im.inTrace:
		im.skipProse("text before the trace is skipped")
	case quoteDepth != im.quoteDepth:
		im.notes.add(line, "the depth of quoting changes, so what follows may repeat requests; they are kept too")
		fallthrough
	case im.separator || isFioHeader(fields):
		im.skipProse("text between two traces is skipped")
	case im.prose.Lines > 0:
		return &Error{File: im.name, Line: im.prose.Line, Message: fmt.Sprintf(
			"%.60q is inside the trace, and is not a line of one; mend it, or start it with # to skip it", im.prose.Message)}
	}
	im.inTrace, im.separator, im.quoteDepth = true, false, quoteDepth
	return nil
}

func (im *importer) detect(fields []string) error {
	switch {
	case isFioHeader(fields) && im.options.Action != "":
		return errors.New("--action is for blkparse, and this is a fio iolog")
	case isFioHeader(fields):
		im.formatReader = &fioReader{notes: &im.notes, converter: newConverter(im.name, &im.options, "file"), names: map[string]bool{}}
	case isBlkparseEvent(fields):
		im.formatReader = &blkparseReader{importer: im, remaps: remaps{}}
	case strings.EqualFold(fields[0], fileFormat.Keyword()):
		return errors.New("this is a workload already; give it to --workload")
	}
	return nil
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
