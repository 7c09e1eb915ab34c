package compare

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/doorbell/doorbell/internal/words"
)

// formatVersion is that of both JSON forms.
const formatVersion = 1

var timingNames = map[Timing]string{Never: "never", OnTrigger: "on a trigger", AtOnce: "at once"}

// WriteText writes the table, which is Markdown too, and then the verdict.
func (t *Table) WriteText(out io.Writer) error {
	lines := [][]string{{"Driver", "Attacks", "Sampled tests", "IOMMU", "Safety monitor", "Mediator"}}
	for _, row := range t.Rows {
		line := []string{row.Attack, timingNames[row.Timing]}
		for _, cell := range row.Cells {
			line = append(line, cell.text())
		}
		lines = append(lines, line)
	}
	text := grid(append(lines, t.total(OnTrigger), t.total(AtOnce))) + "\n"
	for _, reason := range t.Inconclusive {
		text += reason + "\n"
	}
	_, err := fmt.Fprintf(out, "%s%s: %s and %s, on the model\n",
		text, strings.ToUpper(string(t.Verdict)), words.Plural(t.Runs, "run"), words.Plural(t.Requests, "request"))
	return err
}

// total counts, for each defence, the attacks of one timing that did damage.
func (t *Table) total(timing Timing) []string {
	line := []string{"did damage", timingNames[timing]}
	for i := range defences {
		var damaging, all uint64
		for _, row := range t.Rows {
			all += oneIf(row.Timing == timing)
			damaging += oneIf(row.Timing == timing && len(row.Cells[i].Damage) > 0)
		}
		line = append(line, fmt.Sprintf("%d of %d", damaging, all))
	}
	return line
}

func (c Cell) text() string {
	var names []string
	for _, d := range c.Damage {
		names = append(names, strings.ToUpper(string(d.Harm)))
	}
	switch {
	case len(names) > 0:
		return strings.Join(names, ", ")
	case !c.Admitted:
		return "not admitted"
	case c.Failed > 0:
		return "errors only"
	}
	return "none"
}

// WriteText writes a row for each workload and number of planners, as a Markdown table.
func (s *Staleness) WriteText(out io.Writer) error {
	lines := [][]string{{"Pages", "Planners"}}
	for i, series := range s.series() {
		line := []string{words.Grouped(uint64(series[0].Pages)), fmt.Sprint(series[0].Planners)}
		for _, p := range series {
			if line = append(line, fmt.Sprintf("%.1f%%", p.percent())); i == 0 {
				lines[0] = append(lines[0], fmt.Sprint("Depth ", p.Depth))
			}
		}
		lines = append(lines, line)
	}
	_, err := fmt.Fprintf(out, "%s\nProposals refused as stale. %s\n", grid(lines), s.method())
	return err
}

func (s *Staleness) method() string {
	return fmt.Sprintf("Random 4 KiB reads and writes, up to %d pending; the %s driver; %s a point",
		staleWindow, words.Printable(s.Driver), words.Plural(s.Seeds, "seed"))
}

// series splits the points into those that differ in depth alone.
func (s *Staleness) series() [][]StalePoint {
	return slices.Collect(slices.Chunk(s.Points, len(staleDepths)))
}

// grid aligns lines of cells under the first, which is the header.
func grid(lines [][]string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	for _, line := range lines {
		fmt.Fprintf(table, "| %s\t|\n", strings.Join(line, "\t| "))
	}
	table.Flush()
	header, rows, _ := strings.Cut(text.String(), "\n")
	return header + "\n" + regexp.MustCompile(`[^|]`).ReplaceAllString(header, "-") + "\n" + rows
}

// WriteJSON writes one object.
func (t *Table) WriteJSON(out io.Writer) error {
	return words.WriteJSON(out, struct {
		Version int `json:"version"`
		*Table
	}{formatVersion, t})
}

// WriteJSON writes one object.
func (s *Staleness) WriteJSON(out io.Writer) error {
	return words.WriteJSON(out, struct {
		Version int `json:"version"`
		*Staleness
	}{formatVersion, s})
}
