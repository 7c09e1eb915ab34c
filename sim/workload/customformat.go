package workload

import (
	"slices"
	"strings"
)

const useDefaultFormat = "run blkparse without -f and -F"

// formatEvidence collects the signs that a trace was printed with blkparse -f. The format "%S +
// %N" gives lines that look like the default, but whose sizes are in bytes, and so 512 times too
// large.
type formatEvidence struct {
	// customLine is the first line with a layout that the default format never has for its action.
	customLine int
	// maybeBytes counts the requests whose size is a multiple of 512, as every size in bytes is.
	maybeBytes Note
	// inSectors says that some request's size is not.
	inSectors bool
}

func (f *formatEvidence) observeLayout(line int, e event) {
	if f.customLine == 0 && hasCustomLayout(e) {
		f.customLine = line
	}
}

// hasCustomLayout relies on -f giving every action one layout, where the default has several.
func hasCustomLayout(e event) bool {
	if !e.endsInBrackets() {
		return false
	}
	switch e.action {
	case "C", "R": // These end with an error number.
		return !isDigits(strings.Trim(e.details[len(e.details)-1], "[-]"))
	case "P", "U", "UT": // These have no sector.
		return isDigits(e.details[0])
	case "X": // This has SECTOR / SECTOR.
		return slices.Contains(e.details[:min(2, len(e.details))], "+")
	}
	return e.action == "A" // This ends with a sector.
}

func (f *formatEvidence) observeRange(line int, sector, sectors uint64) {
	switch {
	case sectors == 0:
	case sectors%SectorBytes == 0:
		f.maybeBytes = f.maybeBytes.withLine(line)
	case sector != 0: // With -f a pass-through command shows as any number of bytes at sector 0.
		f.inSectors = true
	}
}

// check refuses sizes that look like bytes in a custom format, unless a summary has confirmed them.
// Either sign alone gets a note: a trace of large transfers has such sizes, and a format may print sectors.
func (f *formatEvidence) check(confirmed bool, notes *notes) *Error {
	doubtful := f.maybeBytes.Lines > 0 && !f.inSectors && !confirmed
	switch {
	case doubtful && f.customLine > 0:
		return &Error{Line: f.customLine, Message: "this is not blkparse's default format, and the sizes are multiples of 512, so they may be bytes; " + useDefaultFormat}
	case doubtful:
		f.maybeBytes.Message = "the sizes are multiples of 512, and no summary confirms that they are sectors; if they are bytes, " + useDefaultFormat
		notes.addMany(f.maybeBytes)
	case f.customLine > 0:
		notes.add(f.customLine, "this is not blkparse's default format; the numbers are taken as SECTOR + SECTORS all the same")
	}
	return nil
}
