package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// stages are the actions at which all of a device's I/O shows: queued, issued and
// completed. Taking two would play it twice. The earliest is what the client asked for.
var stages = [...]string{queuedStage: "Q", issuedStage: "D", completedStage: "C"}

const queuedStage, issuedStage, completedStage = 0, 1, 2

func stageOf(action string) int { return slices.Index(stages[:], action) }

// blkparseText reads the default output of blkparse.
type blkparseText struct {
	*importer
	// stage is the one being taken. An earlier one that turns up later takes its place,
	// so the first fault of a later one waits until the end.
	stage  int
	fitter *fitter
	fault  error
	seen   [len(stages)]Note

	// These three are of the latest trace, since a file may hold several, each with its summary.
	tallies tallies
	summary summary
	format  formatEvidence

	remaps remaps
	// clockRuns says that the latest trace has had an event after time zero.
	clockRuns bool
	// splitDevice and splitSector are where the rest of the latest split request starts.
	splitDevice, splitSector string
}

func (t *blkparseText) String() string { return "blkparse, action " + stages[t.stage] }

func (t *blkparseText) read(line int, fields []string) (lineKind, error) {
	switch {
	case isFioHeader(fields):
		return record, errors.New("this starts a fio iolog, in the output of blkparse; import the two apart")
	case !isBlkparseEvent(fields) && (t.fitter == nil || fields[0] != t.fitter.firstSource):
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

// readText reads a line that is no event.
func (t *blkparseText) readText(line int, fields []string) lineKind {
	if t.summary.read(line, fields) {
		return seam
	}
	if len(fields) < 2 {
		return prose
	}
	switch first := strings.ToLower(fields[0]); {
	case first == "skips:" && fields[1] != "0":
		t.notes.add(line, "blkparse says that events were lost, so the trace is not whole")
	case first == "input" && strings.EqualFold(fields[1], "file"):
		return seam
	}
	return prose
}

// findStartOfTrace ends the trace so far if the event is the first of another.
func (t *blkparseText) findStartOfTrace(line int, e event) {
	atZero := strings.Trim(e.time, "0.") == ""
	switch {
	case t.summary.begun():
		t.endTrace()
	case atZero && t.clockRuns && e.sequence == "1": // The time alone also returns to zero when blkparse reads its own dump.
		t.notes.add(line, "the time is zero again, so another trace starts, or the same a second time; its requests are kept too")
		t.endTrace()
	}
	t.clockRuns = t.clockRuns || !atZero
}

// endTrace checks the requests of the latest trace against what else it shows.
func (t *blkparseText) endTrace() {
	if t.fault == nil && len(t.tallies) > 0 {
		confirmed, fault := checkTotals(t.tallies, t.summary.finish(), t.stage, &t.fitter.notes)
		if fault == nil {
			fault = t.format.check(confirmed, &t.fitter.notes)
		}
		if fault != nil {
			fault.File, t.fault = t.name, fault
		}
	}
	t.tallies, t.summary, t.format, t.clockRuns = tallies{}, summary{}, formatEvidence{}, false
}

func (t *blkparseText) readOtherAction(line int, e event) error {
	switch e.action {
	case "R":
		t.notes.add(line, "a requeue is skipped; its request is at D a second time")
		if _, sectors, err := parseRange(e.details); err == nil && t.fitter != nil && t.stage == issuedStage {
			return t.tallies.addRequeue(e, sectors)
		}
		return nil
	case "A":
		t.remaps.add(line, e)
	case "X":
		if len(e.details) > 2 {
			t.splitDevice, t.splitSector = e.device, e.details[2]
		}
	}
	t.notes.add(line, "an action other than Q, D and C is no request, and is skipped")
	return nil
}

func (t *blkparseText) readAtStage(line, stage int, e event) error {
	t.seen[stage] = Note{Line: cmp.Or(t.seen[stage].Line, line), Lines: t.seen[stage].Lines + 1}
	if wanted := t.options.Action; e.action == wanted && t.fitter == nil || wanted == "" && (t.fitter == nil || stage < t.stage) {
		t.stage, t.fitter, t.fault = stage, newFitter(t.name, &t.options, "device"), nil
		t.tallies, t.format = tallies{}, formatEvidence{customLine: t.format.customLine}
	}
	if t.fitter == nil || stage != t.stage || t.fault != nil {
		return nil
	}
	err := t.readRequest(line, e)
	if err != nil && t.options.Action == "" && stage > queuedStage {
		t.fault, err = &Error{File: t.name, Line: line, Message: err.Error()}, nil
	}
	return err
}

func (t *blkparseText) readRequest(line int, e event) error {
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
	if err := t.tallies.add(e, op.verb, sectors); err != nil {
		return err
	}
	t.format.observeRange(line, sector, sectors)

	if op.note != "" {
		t.fitter.notes.add(line, op.note)
	}
	if t.stage == queuedStage && e.device == t.splitDevice && e.details[0] == t.splitSector {
		t.fitter.notes.add(line, "the rest of a split request is queued again, as some kernels show it, and is played twice; --action D has it once")
	}
	t.splitDevice = ""

	if op.flushesFirst {
		err = t.fitter.add(line, access{source: e.device, verb: scenario.Flush})
	}
	switch {
	case err != nil, sectors == 0 && op.flushesFirst:
		return err
	case sectors == 0:
		t.fitter.notes.add(line, "an event with no range, such as a pass-through command or the end of a flush, is left out")
		return nil
	}
	return t.fitter.add(line, access{e.device, op.verb, sector * SectorBytes, sectors * SectorBytes, op.durable})
}

func (t *blkparseText) finish(int) (*fitter, error) {
	if t.fitter == nil {
		return nil, &Error{File: t.name, Message: "the trace has no event with the action " + cmp.Or(t.options.Action, "Q, D or C")}
	}
	t.endTrace()
	for stage, seen := range t.seen {
		if stage != t.stage && seen.Lines > 0 {
			seen.Message = fmt.Sprintf("action %s shows the same I/O as %s, and is skipped; --action %[1]s takes it instead", stages[stage], stages[t.stage])
			t.notes.addMany(seen)
		}
	}
	t.remaps.noteStacking(t.fitter.regions, t.seen[t.stage].Line, &t.notes)
	return t.fitter, t.fault
}
