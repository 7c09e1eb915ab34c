package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// stages are the blkparse actions at which all of a device's I/O appears: queued, issued and
// completed. Only one is imported, or each request would be played twice. The earliest is
// preferred, since it is closest to what the client asked for.
var stages = [...]string{queuedStage: "Q", issuedStage: "D", completedStage: "C"}

const queuedStage, issuedStage, completedStage = 0, 1, 2

func stageOf(action string) int { return slices.Index(stages[:], action) }

// blkparseReader reads the default output of blkparse.
type blkparseReader struct {
	*importer
	// stage is the one being imported. If an earlier stage turns up further on, the import starts
	// again with that one. So an error in a stage that may yet be replaced is kept in fault until the
	// end.
	stage     int
	converter *converter
	fault     error
	// seen counts the lines of each stage.
	seen [len(stages)]Note

	// These three describe the current trace, since a file may hold several, each with its summary.
	countsByCPU countsByCPU
	summary     summary
	format      formatEvidence

	remaps remaps
	// sawLaterTime says that the current trace has had an event after time zero.
	sawLaterTime bool
	// splitDevice and splitSector are where the rest of the latest split request starts.
	splitDevice, splitSector string
}

func newBlkparseReader(im *importer) formatReader {
	return &blkparseReader{importer: im, remaps: remaps{}}
}

func (t *blkparseReader) String() string { return "blkparse, action " + stages[t.stage] }

func (t *blkparseReader) read(l traceLine) (lineKind, error) {
	line, fields := l.number, l.fields
	switch {
	case isFioHeader(fields):
		return record, errors.New("this starts a fio iolog, in the output of blkparse; import the two apart")
	case !isBlkparseEvent(fields) && (t.converter == nil || fields[0] != t.converter.firstSource):
		return t.readText(line, fields), nil
	}
	e, err := parseEvent(fields)
	if err != nil {
		return record, err
	}
	t.findStartOfTrace(line, e)
	t.format.observeLayout(line, e)
	if stage := stageOf(e.action); stage >= 0 {
		return record, t.readAtStage(line, stage, e)
	}
	return record, t.readOtherAction(line, e)
}

// readText reads a line that is not an event.
func (t *blkparseReader) readText(line int, fields []string) lineKind {
	if t.summary.read(line, fields) {
		return separator
	}
	if len(fields) < 2 {
		return prose
	}
	switch first := strings.ToLower(fields[0]); {
	case first == "skips:" && fields[1] != "0":
		t.notes.add(line, "blkparse says that events were lost, so the trace is not whole")
	case first == "input" && strings.EqualFold(fields[1], "file"):
		return separator
	}
	return prose
}

// findStartOfTrace ends the trace so far if the event is the first of another.
func (t *blkparseReader) findStartOfTrace(line int, e event) {
	atZero := strings.Trim(e.time, "0.") == ""
	switch {
	case t.summary.begun():
		t.endTrace()
	case atZero && t.sawLaterTime && e.sequence == "1": // The time alone also returns to zero when blkparse reads its own dump.
		t.notes.add(line, "the time is zero again, so another trace starts, or the same a second time; its requests are kept too")
		t.endTrace()
	}
	t.sawLaterTime = t.sawLaterTime || !atZero
}

// endTrace checks the events of the current trace against its summary and its layout.
func (t *blkparseReader) endTrace() {
	if t.fault == nil && len(t.countsByCPU) > 0 {
		confirmed, fault := checkTotals(t.countsByCPU, t.summary.finish(), t.stage, &t.converter.notes)
		if fault == nil {
			fault = t.format.check(confirmed, &t.converter.notes)
		}
		if fault != nil {
			fault.File, t.fault = t.name, fault
		}
	}
	t.countsByCPU, t.summary, t.format, t.sawLaterTime = countsByCPU{}, summary{}, formatEvidence{}, false
}

func (t *blkparseReader) readOtherAction(line int, e event) error {
	switch e.action {
	case "R":
		t.notes.add(line, "a requeue is skipped; its request is at D a second time")
		if _, sectors, err := parseRange(e.details); err == nil && t.converter != nil && t.stage == issuedStage {
			return t.countsByCPU.addRequeue(e, sectors)
		}
		return nil
	case "A":
		t.remaps.add(line, e)
	case "X":
		if len(e.details) > 2 {
			t.splitDevice, t.splitSector = e.device, e.details[2]
		}
	}
	t.notes.add(line, "an action other than Q, D and C is not a request, and is skipped")
	return nil
}

func (t *blkparseReader) readAtStage(line, stage int, e event) error {
	t.seen[stage] = t.seen[stage].withLine(line)
	if wanted := t.options.Action; e.action == wanted && t.converter == nil || wanted == "" && (t.converter == nil || stage < t.stage) {
		t.stage, t.converter, t.fault = stage, newConverter(t.name, &t.options, "device"), nil
		t.countsByCPU, t.format = countsByCPU{}, formatEvidence{customLine: t.format.customLine}
	}
	if t.converter == nil || stage != t.stage || t.fault != nil {
		return nil
	}
	err := t.readRequest(line, e)
	if err != nil && t.options.Action == "" && stage > queuedStage {
		t.fault, err = t.errorAt(line, err), nil
	}
	return err
}

func (t *blkparseReader) readRequest(line int, e event) error {
	if !e.endsInBrackets() {
		return errors.New("the line is cut short or wrapped, or is from blkparse -f: an event ends with a process or an error in [brackets]")
	}
	sector, sectors, err := parseRange(e.details)
	if err != nil {
		return err
	}
	op, err := parseOperation(e.rwbs, sectors > 0)
	if err != nil {
		return err
	}
	if err := t.countsByCPU.add(e, op.verb, sectors); err != nil {
		return err
	}
	t.format.observeRange(line, sector, sectors)

	if op.note != "" {
		t.converter.notes.add(line, op.note)
	}
	if t.stage == queuedStage && e.device == t.splitDevice && e.details[0] == t.splitSector {
		t.converter.notes.add(line, "the rest of a split request is queued again, as some kernels show it, and is played twice; --action D has it once")
	}
	t.splitDevice = ""

	r := kernelRequest{access: access{source: e.device}, flushesFirst: op.flushesFirst}
	if sectors > 0 {
		r.access = access{e.device, op.verb, sector * SectorBytes, sectors * SectorBytes, op.durable}
	} else if !op.flushesFirst {
		r.note = noRangeNote
	}
	return r.addTo(t.converter, line)
}

func (t *blkparseReader) finish(int) (*converter, error) {
	if t.converter == nil {
		return nil, &Error{File: t.name, Message: "the trace has no event with the action " + cmp.Or(t.options.Action, "Q, D or C")}
	}
	t.endTrace()
	for stage, seen := range t.seen {
		if stage != t.stage && seen.Lines > 0 {
			seen.Message = fmt.Sprintf("action %s shows the same I/O as %s, and is skipped; --action %[1]s takes it instead", stages[stage], stages[t.stage])
			t.notes.addMany(seen)
		}
	}
	t.remaps.noteStacking(t.converter.regions, t.seen[t.stage].Line, &t.notes)
	return t.converter, t.fault
}
