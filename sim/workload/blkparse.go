package workload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// stages are the actions at which all of a device's I/O shows: queued, issued and
// completed. Taking two would play it twice. The earliest is what the client asked for.
var stages = [...]string{"Q", "D", "C"}

func stageOf(action string) int { return slices.Index(stages[:], action) }

// An event's fields are the device, CPU, sequence number, time, process, action, RWBS and then what the action has.
const actionField, rwbsField, firstDetailField = 5, 6, 7

// blkparseText reads the default output of blkparse.
type blkparseText struct {
	*importer
	// stage is the one being taken. An earlier one that turns up later takes its place,
	// so the first fault of a later one waits until the end.
	stage  int
	fitter *fitter
	fault  error
	seen   [len(stages)]Note
}

// isBlkparseEvent looks only at how a line starts, so that a damaged event is not taken for prose.
func isBlkparseEvent(fields []string) bool {
	return len(fields) >= 4 && isPair(fields[0], ",") && isDigits(fields[1]) && isDigits(fields[2])
}

func isPair(text, separator string) bool {
	left, right, _ := strings.Cut(text, separator)
	return isDigits(left) && isDigits(right)
}

func (t *blkparseText) String() string { return "blkparse, action " + stages[t.stage] }

func (t *blkparseText) read(line int, fields []string) (lineKind, error) {
	switch {
	case isFioHeader(fields):
		return record, errors.New("this starts a fio iolog, in the output of blkparse; import the two apart")
	case !isBlkparseEvent(fields) && (t.fitter == nil || fields[0] != t.fitter.firstSource):
		return t.readSummary(line, fields), nil
	case len(fields) <= rwbsField || !isPair(fields[3], ".") || !isDigits(fields[4]) || len(fields[actionField]) > 2:
		return record, errors.New("the form is blkparse's default: MAJOR,MINOR CPU SEQUENCE TIME PID ACTION RWBS DETAILS")
	}
	action := strings.ToUpper(fields[actionField])
	stage := stageOf(action)
	switch {
	case action == "R":
		t.notes.add(line, "a requeue is skipped; its request is at D a second time")
		return record, nil
	case stage < 0:
		t.notes.add(line, "an action other than Q, D and C is no request, and is skipped")
		return record, nil
	}
	t.seen[stage] = Note{Line: cmp.Or(t.seen[stage].Line, line), Lines: t.seen[stage].Lines + 1}
	if wanted := t.options.Action; action == wanted && t.fitter == nil || wanted == "" && (t.fitter == nil || stage < t.stage) {
		t.stage, t.fitter, t.fault = stage, newFitter(t.name, &t.options, "device"), nil
	}
	if t.fitter == nil || stage != t.stage || t.fault != nil {
		return record, nil
	}
	err := t.readRequest(line, fields)
	if err != nil && t.options.Action == "" && stage > 0 {
		t.fault, err = &Error{File: t.name, Line: line, Message: err.Error()}, nil
	}
	return record, err
}

func (t *blkparseText) readSummary(line int, fields []string) lineKind {
	if len(fields) < 2 {
		return prose
	}
	switch first := strings.ToLower(fields[0]); {
	case first == "skips:" && fields[1] != "0":
		t.notes.add(line, "blkparse says that events were lost, so the trace is not whole")
	case first == "events" && fields[1][0] == '(', first == "input" && strings.EqualFold(fields[1], "file"):
		return seam
	}
	return prose
}

// rwbsForm is a flush beforehand, the operation, FUA, and hints that a device never sees.
var rwbsForm = regexp.MustCompile(`^(F?)(WZ|[RWDN])(F?)[ASM]*$`)

var blkparseVerbs = map[string]scenario.Verb{"R": scenario.Read, "W": scenario.Write, "WZ": scenario.WriteZeroes, "D": scenario.Discard}

func (t *blkparseText) readRequest(line int, fields []string) (err error) {
	details := fields[firstDetailField:]
	if len(details) == 0 || !strings.HasSuffix(details[len(details)-1], "]") {
		return errors.New("the line is cut short: an event ends with a process or an error in [brackets]")
	}
	rwbs := rwbsForm.FindStringSubmatch(strings.ToUpper(fields[rwbsField]))
	if rwbs == nil {
		return fmt.Errorf("the operation %.20q is none of read, write, flush, discard and write-zeroes", fields[rwbsField])
	}
	a, flushes := access{source: fields[0], verb: blkparseVerbs[rwbs[2]]}, rwbs[1] != ""
	a.durable = rwbs[3] != "" && (a.verb == scenario.Write || a.verb == scenario.WriteZeroes)
	if a.offsetBytes, a.lengthBytes, err = parseRange(details); err != nil {
		return err
	}
	if flushes {
		err = t.fitter.add(line, access{source: a.source, verb: scenario.Flush})
	}
	switch {
	case err != nil, a.lengthBytes == 0 && flushes:
		return err
	case a.lengthBytes == 0:
		t.fitter.notes.add(line, "an event with no range, such as a pass-through command or the end of a flush, is left out")
		return nil
	case a.verb == 0:
		return errors.New("the operation N has a range, and could be anything")
	}
	return t.fitter.add(line, a)
}

// parseRange reads SECTOR + SECTORS. An event without them has at most one number before its brackets.
func parseRange(details []string) (offsetBytes, lengthBytes uint64, err error) {
	ends := slices.IndexFunc(details, func(field string) bool { return field[0] == '[' || field[0] == '(' })
	if ends == 0 || ends == 1 && isDigits(details[0]) {
		return 0, 0, nil
	}
	first, count, _ := strings.Cut(strings.Join(details[:max(ends, 0)], " "), "+")
	sector, err := parseNumber("the sector", strings.TrimSpace(first))
	if err != nil {
		return 0, 0, err
	}
	sectors, err := parseNumber("the count of sectors", strings.TrimSpace(count))
	if err == nil && max(sector, sectors) > maxSectors {
		err = fmt.Errorf("%d + %d is out of range: the limit is %d sectors", sector, sectors, uint64(maxSectors))
	}
	return sector * SectorBytes, sectors * SectorBytes, err
}

func (t *blkparseText) finish(int) (*fitter, error) {
	if t.fitter == nil {
		return nil, &Error{File: t.name, Message: "the trace has no event with the action " + cmp.Or(t.options.Action, "Q, D or C")}
	}
	for stage, seen := range t.seen {
		if stage != t.stage && seen.Lines > 0 {
			seen.Message = fmt.Sprintf("action %s shows the same I/O as %s, and is skipped; --action %[1]s takes it instead", stages[stage], stages[t.stage])
			t.notes.addMany(seen)
		}
	}
	return t.fitter, t.fault
}
