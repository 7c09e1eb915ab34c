package workload

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// event is one line of blkparse's default output, less its process.
type event struct {
	device, cpu, sequence, time, action, rwbs string
	// details differ by action.
	details []string
}

const (
	// maxEventSectors is the most that an event can have, since the kernel records its bytes in 32 bits.
	maxEventSectors = (1<<32 - 1) / SectorBytes
	// maxIdentifierBytes bounds the text of a device's or a CPU's number, which is kept.
	maxIdentifierBytes = 16
)

// isBlkparseEvent looks only at how a line starts, so that a damaged event is not taken for prose.
// blkparse prints the sequence number as signed, and a long trace overflows it.
func isBlkparseEvent(fields []string) bool {
	return len(fields) >= 4 && isPair(fields[0], ",") && isDigits(fields[1]) && isDigits(strings.TrimPrefix(fields[2], "-"))
}

func isPair(text, separator string) bool {
	left, right, _ := strings.Cut(text, separator)
	return isDigits(left) && isDigits(right)
}

var errNotDefault = errors.New("the form is blkparse's default: MAJOR,MINOR CPU SEQUENCE TIME PID ACTION RWBS DETAILS")

func parseEvent(fields []string) (event, error) {
	if len(fields) < 7 || !isPair(fields[3], ".") || !isDigits(fields[4]) {
		return event{}, errNotDefault
	}
	e := event{device: fields[0], cpu: fields[1], sequence: fields[2], time: fields[3], action: strings.ToUpper(fields[5]), rwbs: fields[6], details: fields[7:]}
	// A format with RWBS before the action would have its writes skipped, and its discards taken for issues.
	swapped := e.action != "R" && e.action != "D" && rwbsForm.MatchString(e.action)
	if swapped || len(e.action) > 2 || max(len(e.device), len(e.cpu)) > maxIdentifierBytes {
		return event{}, errNotDefault
	}
	return e, nil
}

func (e event) endsInBrackets() bool {
	return len(e.details) > 0 && strings.HasSuffix(e.details[len(e.details)-1], "]")
}

// parseRange reads SECTOR + SECTORS. An event without them has at most one number before its brackets.
func parseRange(details []string) (sector, sectors uint64, err error) {
	ends := slices.IndexFunc(details, func(field string) bool { return field[0] == '[' || field[0] == '(' })
	if ends == 0 || ends == 1 && isDigits(details[0]) {
		return 0, 0, nil
	}
	first, count, _ := strings.Cut(strings.Join(details[:max(ends, 0)], " "), "+")
	if sector, err = parseNumber("the sector", strings.TrimSpace(first)); err != nil {
		return 0, 0, err
	}
	switch sectors, err = parseNumber("the count of sectors", strings.TrimSpace(count)); {
	case err != nil, sectors == 0: // A flush may have any sector, such as 2^64-1.
		return 0, 0, err
	case sector > maxSectors:
		return 0, 0, fmt.Errorf("%d + %d is out of range: the limit is %d sectors", sector, sectors, uint64(maxSectors))
	case sectors > maxEventSectors:
		return 0, 0, fmt.Errorf("%d sectors are out of range: blktrace records less than 4 GiB in an event, so this may be a count of bytes; %s", sectors, useDefaultFormat)
	}
	return sector, sectors, nil
}

// operation is what an event's RWBS field asks for.
type operation struct {
	verb                  scenario.Verb
	flushesFirst, durable bool
	// note says how it differs from what the trace has, if it does.
	note string
}

// rwbsForm is a flush beforehand, the operation, FUA, and further flags. Of those, B is a barrier and E a
// secure erase. The rest change nothing that a workload holds: read-ahead, synchronous, metadata and atomic.
var rwbsForm = regexp.MustCompile(`^(F?)(WZ|[RWDN])(F?)([ABEMSU]*)$`)

var blkparseVerbs = map[string]scenario.Verb{"R": scenario.Read, "W": scenario.Write, "WZ": scenario.WriteZeroes, "D": scenario.Discard}

func parseOperation(rwbs string, hasRange bool) (operation, error) {
	parts := rwbsForm.FindStringSubmatch(strings.ToUpper(rwbs))
	if parts == nil {
		return operation{}, fmt.Errorf("the operation %.20q is none of read, write, flush, discard and write-zeroes", rwbs)
	}
	op := operation{verb: blkparseVerbs[parts[2]], flushesFirst: parts[1] != ""}
	writes := op.verb == scenario.Write || op.verb == scenario.WriteZeroes
	op.durable = writes && parts[3] != ""

	switch barrier := strings.Contains(parts[4], "B"); {
	case op.verb == 0 && hasRange:
		return operation{}, errors.New("the operation N has a range, and could be anything")
	case barrier && !hasRange:
		op.flushesFirst = true
	case barrier && op.verb == scenario.Read:
		op.note = "a read that is a barrier makes nothing durable, and is taken as a plain read"
	case barrier:
		// All before a barrier reaches the medium first, and then the barrier itself.
		op.flushesFirst, op.durable = true, writes
		op.note = "a barrier with a range is taken as a flush and then its request, which is durable if it is a write"
	case op.verb == scenario.Discard && strings.Contains(parts[4], "E"):
		op.note = "a secure erase is taken as a discard"
	}
	return op, nil
}
