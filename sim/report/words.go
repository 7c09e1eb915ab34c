package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/doorbell/doorbell/sim"
)

const (
	lineWidth  = 100
	labelWidth = 16
)

// grouped writes 1234567 as 1,234,567.
func grouped(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// countsText leaves out what never happened.
func countsText(counts []sim.Count, mostFirst bool) (items []string) {
	if mostFirst {
		slices.SortStableFunc(counts, func(a, b sim.Count) int { return cmp.Compare(b.Times, a.Times) })
	}
	for _, count := range counts {
		if count.Times > 0 {
			items = append(items, count.Name+" "+grouped(count.Times))
		}
	}
	return items
}

// writeList wraps the items beside their label.
func writeList(out io.Writer, label string, items []string) {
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

// printable escapes what could forge a line or steer a terminal. File names and a driver's words may hold anything.
func printable(text string) string {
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
	return out.String()
}

// shellWord quotes a path so that a shell, and then the command, takes it as one path.
func shellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if strings.Trim(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-") == "" {
		return path
	}
	if printable(path) != path {
		return "$'" + printable(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(path)) + "'"
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
