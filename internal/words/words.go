// Package words holds the small pieces of text that every report shares: counts, lists, and the
// escaping that makes a driver's or a user's text safe to print.
package words

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	lineWidth  = 100
	labelWidth = 16
)

// Grouped writes 1234567 as 1,234,567.
func Grouped(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural writes a count with its noun.
func Plural(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Grouped(n) + " " + noun
}

// Labelled returns a function that writes a line, made printable, with its label in a column of its own.
func Labelled(out io.Writer) func(label, format string, args ...any) {
	return func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-*s%s\n", labelWidth, label, Printable(fmt.Sprintf(format, args...)))
	}
}

// WriteList wraps the items beside their label.
func WriteList(out io.Writer, label string, items []string) {
	if len(items) == 0 {
		items = []string{"none"}
	}
	line := fmt.Sprintf("%-*s%s", labelWidth, label, items[0])
	for _, item := range items[1:] {
		if len(line)+len(item)+len(", ,") > lineWidth {
			fmt.Fprintln(out, line+",")
			line = strings.Repeat(" ", labelWidth) + item
		} else {
			line += ", " + item
		}
	}
	fmt.Fprintln(out, line)
}

// Printable escapes what could forge a line, or steer a terminal or a CI runner from within one.
// File names and a driver's words may hold anything.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		}
		text = text[size:]
	}
	return logCommands.Replace(out.String())
}

// ShellWord quotes a path so that a shell, and then the command, takes it as one path.
func ShellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return ShellQuote(path)
}

// ShellQuote quotes text so that a shell passes it on as one argument, unchanged.
func ShellQuote(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:-") == "" {
		return text
	}
	if Printable(text) != text {
		return "$'" + Printable(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text)) + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Size writes a count of bytes in the largest binary unit that it reaches, as in 1.5 GiB.
func Size(bytes uint64) string {
	size, units := float64(bytes), []string{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for size >= 1024 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.4g %s", size, units[0])
}

// WriteInconclusive writes a line for each reason why a result is inconclusive.
func WriteInconclusive(out io.Writer, reasons []string) {
	for _, reason := range reasons {
		fmt.Fprintln(out, "inconclusive:", Inert(reason))
	}
}

// Wrap makes any text inert, and breaks it into at most so many lines of 100 columns. The first line
// starts with lead, and the others with indent. What does not fit is cut, and "..." marks the cut.
func Wrap(lead, indent, text string, mostLines int) (lines []string) {
	for text = Printable(text); ; lead = indent {
		rest, room := []rune(Defuse(text)), lineWidth-len(lead)
		if len(rest) <= room {
			return append(lines, lead+string(rest))
		}
		mark := ""
		if len(lines)+1 >= mostLines {
			mark = " ..."
		}
		line := string(rest[:room-len(mark)])
		if space := strings.LastIndex(line, " "); space > len(line)/2 {
			line = line[:space]
		}
		if lines = append(lines, lead+line+mark); mark != "" {
			return lines
		}
		text = strings.TrimLeft(string(rest)[len(line):], " ")
	}
}

// MaxStderrLines is how many of the last lines of a driver's stderr a full report shows.
const MaxStderrLines = 20

// Quoted splits what another program printed into lines, each behind a bar. They still need [Inert].
func Quoted(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSpace("| "+strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")))
	}
	return lines
}

// Counts returns "name 1,234" for each count above zero, in the order of the names.
func Counts(counts map[string]uint64) (items []string) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			items = append(items, Inert(name)+" "+Grouped(counts[name]))
		}
	}
	return items
}

// LineChanges marks with "was: " the lines that are gone, and with "now: " those that are new. Order is no change.
func LineChanges(before, after []string) (changes []string) {
	mark := func(label string, lines, others []string) {
		for _, line := range lines {
			if !slices.Contains(others, line) {
				changes = append(changes, label+line)
			}
		}
	}
	mark("was: ", before, after)
	mark("now: ", after, before)
	return changes
}
