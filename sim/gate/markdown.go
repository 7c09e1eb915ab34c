package gate

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// Markdown writes the result as a summary for a pull request or a CI job. Whatever a
// driver or a user chose stands in a code block, where it can be no link, image or markup.
func Markdown(w io.Writer, r *Result) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "## Doorbell gate\n\n**%s**\n\n", r.headline())
	if r.Measures != nil {
		writeMeasures(out, r)
	}
	for i := range r.Failures {
		fmt.Fprintf(out, "### Failure %d\n\n%s", i+1, codeBlock(r.Failures[i].String()))
	}
	if len(r.Inconclusive) > 0 {
		var doubts strings.Builder
		for _, doubt := range r.Inconclusive {
			fmt.Fprintln(&doubts, "-", inert(doubt))
		}
		fmt.Fprint(out, "### Inconclusive\n\n", codeBlock(doubts.String()))
	}
	var facts strings.Builder
	r.writeFacts(&facts)
	fmt.Fprint(out, "### What was run\n\n", codeBlock(facts.String()))
	return out.Flush()
}

func writeMeasures(out io.Writer, r *Result) {
	if r.Baseline == nil {
		fmt.Fprint(out, "| Measure | This driver |\n|---|--:|\n")
	} else {
		fmt.Fprint(out, "| Measure | This driver | Baseline |\n|---|--:|--:|\n")
	}
	for _, g := range gauges {
		fmt.Fprintf(out, "| %s | %s |", g.name, g.text(g.of(r.Measures)))
		if r.Baseline != nil {
			fmt.Fprintf(out, " %s |", g.text(g.of(r.Baseline)))
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out)
}

// codeBlock has a fence longer than any in the text, which ends with a newline.
func codeBlock(text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + "text\n" + text + fence + "\n\n"
}
