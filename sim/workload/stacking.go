package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxRemaps bounds the pairs of devices that are remembered.
const maxRemaps = 1 << 16

// remap says that I/O of the upper device, such as a logical volume, went on to the lower.
type remap struct{ upper, lower string }

// remaps has the lines of each remap in a trace.
type remaps map[remap]Note

// add takes an event with the action A, whose details are SECTOR + SECTORS <- (MAJOR,MINOR) SECTOR.
func (rs remaps) add(line int, e event) {
	at := slices.IndexFunc(e.details, func(field string) bool { return field[0] == '(' })
	if at < 0 {
		return
	}
	upper := strings.Trim(e.details[at], "()")
	if !isPair(upper, ",") || len(upper) > maxIdentifierBytes || len(rs) == maxRemaps {
		return
	}
	r := remap{strings.Clone(upper), strings.Clone(e.device)}
	rs[r] = rs[r].withLine(line)
}

// stackingMajors are those of loop devices and software RAID, and those that the device mapper usually gets.
var stackingMajors = []string{"7", "9", "252", "253", "254"}

// noteStacking warns if one of the joined devices lies on another, since the trace then has its I/O at both.
func (rs remaps) noteStacking(joined map[string]uint64, firstLine int, notes *notes) {
	devices := slices.Sorted(maps.Keys(joined))
	if stack, note, found := rs.findStack(devices); found {
		note.Message = fmt.Sprintf("device %s lies on %s, so --join plays its I/O twice; --source keeps one of them", stack.upper, stack.lower)
		notes.addMany(note)
	}
	if len(rs) > 0 {
		return
	}
	// The remaps may have been filtered out, which leaves only the devices' numbers to go by.
	major := func(device string) string { return strings.Split(device, ",")[0] }
	upper := slices.IndexFunc(devices, func(d string) bool { return slices.Contains(stackingMajors, major(d)) })
	if upper >= 0 && slices.ContainsFunc(devices, func(d string) bool { return major(d) != major(devices[upper]) }) {
		notes.add(firstLine, fmt.Sprintf("device %s has the number of a stacked device; if it lies on another of the trace, --join plays its I/O twice", devices[upper]))
	}
}

// findStack follows remaps down from each of the sorted devices to another of them.
// The way may lead through devices that have no requests in the trace, such as partitions.
func (rs remaps) findStack(devices []string) (stack remap, lines Note, found bool) {
	below := map[string][]remap{}
	for _, r := range slices.SortedFunc(maps.Keys(rs), func(a, b remap) int { return cmp.Compare(rs[a].Line, rs[b].Line) }) {
		below[r.upper] = append(below[r.upper], r)
	}
	for _, top := range devices {
		for pending := []string{top}; len(pending) > 0; pending = pending[1:] {
			for _, r := range below[pending[0]] {
				if _, joined := slices.BinarySearch(devices, r.lower); joined && r.lower != top {
					return remap{top, r.lower}, rs[r], true
				}
				pending = append(pending, r.lower)
			}
			delete(below, pending[0]) // Each remap is followed once, even in a cycle.
		}
	}
	return remap{}, Note{}, false
}
