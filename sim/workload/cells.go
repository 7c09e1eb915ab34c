package workload

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// minTableColumns is the width of the narrowest table.
const minTableColumns = 5

// cellSplitter splits lines into cells. It keeps one csv.Reader, which is costly to make for each line.
type cellSplitter struct {
	line strings.Reader
	csv  *csv.Reader
}

// split finds the separator that the line has enough of. Commas come last, since with the other
// separators a number may hold some. The cells are valid until the next call.
func (s *cellSplitter) split(l traceLine) []string {
	if s.csv == nil {
		s.csv = csv.NewReader(&s.line)
		s.csv.FieldsPerRecord, s.csv.LazyQuotes, s.csv.TrimLeadingSpace, s.csv.ReuseRecord = -1, true, true, true
	}
	for _, separator := range ";\t," {
		if strings.Count(l.text, string(separator)) < minTableColumns-1 || separator == '\t' && strings.Contains(l.text, ",\t") {
			continue
		}
		s.line.Reset(l.text)
		s.csv.Comma = separator
		if cells, err := s.csv.Read(); err == nil && len(cells) >= minTableColumns {
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			return cells
		}
	}
	if len(l.fields) < minTableColumns && strings.Contains(l.text, ",") {
		return strings.Split(l.text, ",") // This is no row, but a message should count its cells right.
	}
	return l.fields
}

// withoutEmptyEnd drops the empty columns that a spreadsheet leaves after a table.
func withoutEmptyEnd(cells []string) []string {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// spreadsheetError is a cell such as #N/A or #DIV/0!, which must not make its row a comment.
var spreadsheetError = regexp.MustCompile(`^#(?:N/A|[A-Z/0]+[!?]|#+)[,;\t]`)

func startsAsNumber(cell string) bool {
	cell = strings.TrimLeft(cell, "+-.")
	return cell != "" && isDigits(cell[:1])
}

// decimalNumber is digits, perhaps with a fraction and an exponent.
var decimalNumber = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?(?:[eE]\+?(\d{1,2}))?$`)

// parseCell reads a whole number. It takes 4096.0 and 4.096E+03, which have every digit, but not
// 4.1E+03, which may be rounded, nor 4.000, which may be four thousand.
func parseCell(what, cell string) (uint64, error) {
	if n, err := strconv.ParseUint(cell, 10, 64); err == nil {
		return n, nil
	}
	m := decimalNumber.FindStringSubmatch(cell)
	if m == nil {
		return parseNumber(what, cell)
	}
	whole, fraction := m[1], m[2]
	exponent, _ := strconv.Atoi(m[3]) // It is zero if there is none.
	switch {
	case exponent > len(fraction):
		return 0, fmt.Errorf("%s is %.40q, which a spreadsheet may have rounded; use the original file, or save the column with all its digits", what, cell)
	case strings.Trim(fraction[exponent:], "0") != "", m[3] == "" && len(fraction) == 3:
		return 0, fmt.Errorf("%s is %.40q: want a whole number, with no marks between its digits", what, cell)
	}
	return parseNumber(what, whole+fraction[:exponent])
}
