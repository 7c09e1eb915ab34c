package workload

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// tracepoint is a kernel event at which a device's I/O appears.
type tracepoint struct {
	// action is blkparse's letter for it, if --action takes one.
	name, action string
	// parse reads the event's details, in lower case and with single spaces.
	parse func(details string, c *converter, line int) (kernelRequest, error)
}

// tracepoints show the same I/O, so only one is imported: the first of these that has a request.
// block_rq_issue leads since it has what the driver is given, in known units, and with the ranges of discards.
var tracepoints = [...]tracepoint{
	{"block_rq_issue", "D", parseBlockEvent},
	{"nvme_setup_cmd", "", parseNVMeEvent},
	{"nvme_setup_nvm_cmd", "", parseNVMeEvent}, // Its name before Linux 4.19.
	{"block_bio_queue", "Q", parseBlockEvent},
	{"block_rq_complete", "C", parseBlockEvent},
	{"block_rq_insert", "", parseBlockEvent},
}

// tracepointFor returns the index of the tracepoint that --action names, or -1.
func tracepointFor(action string) int {
	return slices.IndexFunc(tracepoints[:], func(p tracepoint) bool { return action == p.action || strings.EqualFold(action, p.name) })
}

func tracepointNames() string {
	var names []string
	for _, p := range tracepoints {
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

// traceEvent is an event at one of the tracepoints.
type traceEvent struct {
	line, tracepoint int
	details          string
	// wraps counts the further lines that have been added to the details.
	wraps int
}

var (
	eventTime = regexp.MustCompile(`\d\.\d+: `)
	// detailsStart tells an event that was printed without its time from a mention of its name.
	detailsStart = regexp.MustCompile(`^(?:\d+,\d+ |nvme\d+: |(?:dev|disk|ctrl_id|qid|nsid)[=:]|\[failed to parse\])`)
)

// findEvent goes by the event's name. What comes before it is not needed, and differs with the tool,
// its options and the kernel: task, thread group, CPU, flags, time and period.
func findEvent(l traceLine) (e traceEvent, found bool) {
	for i, field := range l.fields {
		if len(field) < len("block_rq_issue:") {
			continue
		}
		field = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(field), "block:"), "nvme:")
		end := strings.IndexAny(field, ":(") // perf trace puts the details in parentheses.
		at := slices.IndexFunc(tracepoints[:], func(p tracepoint) bool { return end > 0 && field[:end] == p.name })
		if at < 0 {
			continue
		}
		details := strings.TrimSpace(field[end+1:] + " " + normalized(l.fields[i+1:]))
		if detailsStart.MatchString(details) || eventTime.MatchString(normalized(l.fields[:i+1])) {
			return traceEvent{line: l.number, tracepoint: at, details: details}, true
		}
	}
	return e, false
}

func normalized(fields []string) string { return strings.ToLower(strings.Join(fields, " ")) }

func scoreFtrace(lines []traceLine) int {
	return countLines(lines, func(l traceLine) bool {
		_, found := findEvent(l)
		return found
	})
}

var bufferCounts = regexp.MustCompile(`entries-in-buffer/entries-written: (\d+)/(\d+)`)

// reportsOverwrites says whether a comment is ftrace's header, and counts more events written than kept.
func reportsOverwrites(comment string) bool {
	counts := bufferCounts.FindStringSubmatch(comment)
	return counts != nil && counts[1] != counts[2]
}

// ftraceReader reads kernel events as tracefs, trace-cmd report, perf script and perf trace print them.
type ftraceReader struct {
	*importer
	imports [len(tracepoints)]eventImport
	// best is the first tracepoint that has had a request or a fault. Those after it are only counted.
	best int
	// unfinished is an event that mail may have wrapped, so that the next line has more of it.
	unfinished *traceEvent
}

// eventImport is the import of the events at one tracepoint.
type eventImport struct {
	seen      Note
	converter *converter
	// fault is kept until the end, since a better tracepoint may yet turn up.
	fault error
}

// maxWraps is enough for the longest event at 72 columns.
const maxWraps = 5

// errIncomplete is wrapped by the errors that the rest of a wrapped line could mend.
var errIncomplete = errors.New("the event is cut short or damaged")

func newFtraceReader(im *importer) formatReader {
	return &ftraceReader{importer: im, best: len(tracepoints)}
}

func (t *ftraceReader) String() string { return "ftrace or perf, event " + tracepoints[t.best].name }

func (t *ftraceReader) read(l traceLine) (lineKind, error) {
	e, found := findEvent(l)
	if t.unfinished != nil && !found && !eventTime.MatchString(l.text) {
		e, t.unfinished = *t.unfinished, nil
		e.details, e.wraps = strings.TrimSpace(e.details+" "+normalized(l.fields)), e.wraps+1
		return ignored, t.convert(e, e.wraps < maxWraps)
	}
	if err := t.endUnfinished(); err != nil {
		return record, err
	}
	switch {
	case found && (strings.Contains(e.details, "block_rq_issue: ") || strings.Contains(e.details, "nvme_setup_cmd: ")):
		return record, errRunTogether
	case found:
		t.imports[e.tracepoint].seen = t.imports[e.tracepoint].seen.withLine(l.number)
		return record, t.convert(e, true)
	case reportsLoss(l.text):
		t.notes.add(l.number, lostEventsNote)
	case !t.inTrace:
		return prose, nil
	case strings.Contains(l.text, "block_rq_requeue:"):
		t.notes.add(l.number, "a requeue is skipped; its request is issued a second time")
	default:
		t.notes.add(l.number, "a line that is not a request, such as another event or a stack, is skipped")
	}
	return ignored, nil
}

func (t *ftraceReader) endUnfinished() error {
	e := t.unfinished
	if e == nil {
		return nil
	}
	t.unfinished = nil
	return t.convert(*e, false)
}

func (t *ftraceReader) convert(e traceEvent, mayContinue bool) error {
	im, chosen := &t.imports[e.tracepoint], t.options.Action != ""
	if e.tracepoint > t.best || im.fault != nil || chosen && e.tracepoint != tracepointFor(t.options.Action) {
		return nil
	}
	if im.converter == nil {
		im.converter = newConverter(t.name, &t.options, "device")
	}
	r, err := tracepoints[e.tracepoint].parse(e.details, im.converter, e.line)
	if mayContinue && errors.Is(err, errIncomplete) {
		t.unfinished = &e
		return nil
	}
	if err == nil {
		err = r.addTo(im.converter, e.line)
	}
	if err != nil {
		im.fault = t.errorAt(e.line, err)
	}
	if err != nil || im.converter.builder.requests > 0 {
		t.best = e.tracepoint
	}
	if chosen || e.tracepoint == 0 {
		return im.fault
	}
	return nil
}

func (t *ftraceReader) finish(int) (*converter, error) {
	if err := t.endUnfinished(); err != nil {
		return nil, err
	}
	if t.best == len(tracepoints) { // There is no request, and a converter can say why.
		if t.best = slices.IndexFunc(t.imports[:], func(im eventImport) bool { return im.converter != nil }); t.best < 0 {
			return nil, &Error{File: t.name, Message: "the trace has no event " + tracepoints[tracepointFor(t.options.Action)].name}
		}
	}
	for i, other := range t.imports {
		if i != t.best && other.seen.Lines > 0 {
			other.seen.Message = fmt.Sprintf("%s is skipped, since it may show the same I/O as %s; --action %[1]s takes it instead",
				tracepoints[i].name, tracepoints[t.best].name)
			t.notes.addMany(other.seen)
		}
	}
	taken := t.imports[t.best]
	remaps{}.noteStacking(taken.converter.regions, taken.seen.Line, &t.notes)
	return taken.converter, taken.fault
}
