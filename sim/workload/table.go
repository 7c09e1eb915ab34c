package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/scenario"
)

func (t *tableLayout) format() traceFormat {
	return traceFormat{name: t.name, title: t.String(), score: t.score, takesLBABytes: t.unit == blockUnit,
		newReader: func(im *importer) formatReader {
			return &tableReader{importer: im, table: newTable(t), converter: newConverter(im.name, &im.options, "device")}
		}}
}

// score counts a header as a row, so it decides between two layouts that the rows both fit.
func (t *tableLayout) score(lines []traceLine) int {
	var splitter cellSplitter
	table := newTable(t)
	return countLines(lines, func(l traceLine) bool {
		cells := splitter.split(l)
		return table.fits(cells) || table.readHeader(cells)
	})
}

// table is a layout with the places of its columns, which a header may change.
type table struct {
	*tableLayout
	// at has the index of each role's column, or -1.
	at        [roleCount]int
	width     int
	hasHeader bool
}

func newTable(layout *tableLayout) table {
	t := table{tableLayout: layout, width: len(layout.columns)}
	for r := range roleCount {
		t.at[r] = slices.IndexFunc(layout.columns, func(c column) bool { return c.role == r })
	}
	return t
}

// readHeader takes the places of the columns from a row that names all those that an import needs.
func (t *table) readHeader(cells []string) bool {
	if len(cells) < minTableColumns || slices.ContainsFunc(cells, startsAsNumber) {
		return false
	}
	at := t.at
	for _, c := range t.columns {
		names := strings.Fields(c.names)
		at[c.role] = slices.IndexFunc(cells, func(cell string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return lettersOf(name) == lettersOf(cell) })
		})
		if at[c.role] < 0 && c.role != timeColumn && c.role != latencyColumn {
			return false
		}
	}
	t.at, t.width, t.hasHeader = at, len(withoutEmptyEnd(cells)), true
	return true
}

// lettersOf makes "Disk number" and "disk_number" the same.
func lettersOf(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (t *table) hasWidth(cells []string) bool {
	return len(cells) >= t.width && (t.allowsMore || len(withoutEmptyEnd(cells)) <= t.width)
}

// fits goes by a row's shape and not by its values, so that a table of rounded offsets is known, and refused for that.
func (t *table) fits(cells []string) bool {
	if !t.hasWidth(cells) {
		return false
	}
	isNumber := func(r role) bool { return t.at[r] < 0 || startsAsNumber(cells[t.at[r]]) }
	if !isNumber(deviceColumn) || !isNumber(offsetColumn) || !isNumber(sizeColumn) || t.allNumbers && !isNumber(timeColumn) {
		return false
	}
	_, err := t.verbOf(cells)
	return err == nil
}

func (t *table) verbOf(cells []string) (scenario.Verb, error) {
	cell := cells[t.at[operationColumn]]
	if t.allNumbers && strings.Contains(cell, ".") { // A script may have saved every column as 1.0.
		if n, err := parseCell("", cell); err == nil {
			cell = strconv.FormatUint(n, 10)
		}
	}
	return t.parseVerb(cell)
}

// tableReader reads a table of one layout.
type tableReader struct {
	*importer
	table     table
	splitter  cellSplitter
	converter *converter
	// above is the latest line of prose before the table, which may be a header with unknown names.
	above *traceLine
	// These are for a table whose sizes are not in bytes. inSectors says that one is not a multiple of 512.
	firstRow  int
	inSectors bool
}

func (t *tableReader) String() string { return t.table.title + " table" }

func (t *tableReader) read(l traceLine) (lineKind, error) {
	cells := t.splitter.split(l)
	switch {
	case strings.Trim(l.text, ",;\t\" ") == "":
		return ignored, nil
	case strings.Count(l.text, `"`)%2 == 1 && startsAsNumber(strings.TrimPrefix(l.text, `"`)):
		return record, errors.New("a quote is not closed; no cell of a trace has a line break")
	case t.table.fits(cells) || t.isDamagedRow(l.text, cells):
		if err := t.checkLineAbove(l, cells); err != nil {
			return record, err
		}
		return record, t.readRow(l.number, cells)
	case t.table.readHeader(cells):
		return heading, nil
	case !t.inTrace:
		t.above = new(l)
	}
	return prose, nil
}

// checkLineAbove refuses a detected table whose first row is under a header with other names,
// since its columns may mean something else.
func (t *tableReader) checkLineAbove(row traceLine, cells []string) error {
	if t.inTrace || t.above == nil || t.options.Format != "" {
		return nil
	}
	names := withoutEmptyEnd(new(cellSplitter).split(*t.above))
	if len(names) != len(withoutEmptyEnd(cells)) || slices.ContainsFunc(names, startsAsNumber) ||
		strings.Contains(row.text, ",") && !strings.ContainsAny(t.above.text, ",;\t") {
		return nil
	}
	return t.errorAt(t.above.number, fmt.Errorf("the rows have the shape of %v, but the header is %.100q; if the columns and their units are the same, give --format %s",
		t.table.tableLayout, t.above.text, t.table.name))
}

// isDamagedRow keeps a first or last row with a fault from being skipped as text. Above the
// table it asks for more, since a date there is mostly digits too.
func (t *tableReader) isDamagedRow(text string, cells []string) bool {
	if len(cells) >= t.table.width && !t.table.allNumbers {
		if _, err := t.table.verbOf(cells); err == nil {
			return true
		}
	}
	digits := 0
	for _, r := range text {
		if unicode.IsDigit(r) {
			digits++
		}
	}
	return digits > 0 && digits >= len(lettersOf(text)) && (t.inTrace || len(withoutEmptyEnd(cells)) >= t.table.width-1)
}

func (t *tableReader) readRow(line int, cells []string) error {
	if !t.table.hasWidth(cells) {
		whose := t.table.tableLayout.String()
		if t.table.hasHeader {
			whose = "the header"
		}
		return fmt.Errorf("the row has %s, and %s has %d", words.Plural(uint64(len(withoutEmptyEnd(cells))), "column"), whose, t.table.width)
	}
	// A second row would pass for optional columns. It starts in the first one's last cell.
	if more := cells[t.table.width-1:]; len(more) >= t.table.width && t.table.fits(more) {
		return errRunTogether
	}
	cell := func(r role) string { return cells[t.table.at[r]] }
	verb, verbErr := t.table.verbOf(cells)
	device, deviceErr := parseCell("the device", cell(deviceColumn))
	offset, offsetErr := parseCell("the offset", cell(offsetColumn))
	size, sizeErr := parseCell("the size", cell(sizeColumn))
	if err := cmp.Or(verbErr, deviceErr, offsetErr, sizeErr); err != nil {
		return err
	}

	a := access{source: strconv.FormatUint(device, 10), verb: verb}
	if t.table.at[hostColumn] >= 0 {
		a.source = cell(hostColumn) + "," + a.source
	}
	unitBytes := t.unitBytes(line)
	a.offsetBytes, offsetErr = inBytes("the offset", offset, unitBytes)
	if a.lengthBytes = size; t.table.unit != byteUnit && !t.table.sizeInBytes {
		a.lengthBytes, sizeErr = inBytes("the size", size, unitBytes)
		t.firstRow, t.inSectors = cmp.Or(t.firstRow, line), t.inSectors || size%SectorBytes != 0
	}
	if err := cmp.Or(offsetErr, sizeErr); err != nil {
		return err
	}
	return t.converter.add(line, a)
}

func (t *tableReader) unitBytes(line int) uint64 {
	switch t.table.unit {
	case blockUnit:
		return t.converter.lbaBytes(line)
	case sectorUnit:
		return SectorBytes
	}
	return 1
}

// finish doubts a table that was only detected, since several tools write DiskSim's columns in bytes.
func (t *tableReader) finish(int) (*converter, error) {
	if t.firstRow > 0 && !t.inSectors && t.options.Format == "" {
		return nil, t.errorAt(t.firstRow, fmt.Errorf("the rows have the shape of %v, but every size is a multiple of 512, so they may be bytes; "+
			"if they are sectors, give --format %s", t.table.tableLayout, t.table.name))
	}
	return t.converter, nil
}
