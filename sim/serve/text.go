package serve

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
)

// WriteJSON prints the summary as one object.
func WriteJSON(w io.Writer, s *Summary) error {
	return words.WriteJSON(w, s)
}

// WriteText prints the summary for a person, with the verdict last.
func WriteText(w io.Writer, s *Summary) error {
	out := bufio.NewWriter(w)
	line := func(label string, items ...string) { words.WriteList(out, label, items) }
	counted := func(n uint64, what string) string { return words.Grouped(n) + " " + what }

	export := []string{words.Plural(s.SizeBytes, "byte"), fmt.Sprint("blocks of ", s.BlockBytes)}
	if d := s.Drive; d == nil {
		line("export", append(export, "on the model")...)
	} else {
		line("export", append(export, fmt.Sprint("from LBA ", d.FirstLBA))...)
		drive := []string{words.Printable(d.Device), fmt.Sprintf("%q", d.Model), fmt.Sprintf("serial %q", d.Serial)}
		if d.Emulated {
			drive = append(drive, "emulated by QEMU")
		}
		line("drive", append(drive, words.Plural(d.CommandErrors, "failed command"), counted(d.FenceRefusals, "stopped by the fence"))...)
	}
	line("clients", counted(s.Clients, "connected"), counted(s.Dropped, "dropped"))
	line("requests", append(words.Counts(s.Operations), counted(s.Failed, "failed"), counted(s.Refused, "refused"))...)
	line("bytes", counted(s.BytesRead, "read"), counted(s.BytesWritten, "written"))
	line("mediator", words.Plural(s.Commands, "command"), words.Plural(s.Windows, "window"), words.Plural(s.Handovers, "handover"))
	line("moves made", words.Counts(s.Strikes)...)
	line("rejections", words.Counts(s.Rejections)...)
	line("blocks read", counted(s.BlocksRead.Judged, "judged"), counted(s.BlocksRead.Wrong, "wrong"), counted(s.BlocksRead.Unjudged, "unjudged"))
	for _, status := range []Status{Passed, Partial, NotRun, Violated} {
		var names []string
		for _, name := range slices.Sorted(maps.Keys(s.Checks)) {
			if s.Checks[name] == status {
				names = append(names, string(name))
			}
		}
		if len(names) > 0 {
			line(string(status), names...)
		}
	}
	for _, v := range s.Violations {
		fmt.Fprintf(out, "\n%s: %s\n  blame: %s; %s", v.Check, words.Printable(v.Message), v.Blame, words.Plural(v.Times, "time"))
		if v.Window > 0 {
			fmt.Fprintf(out, ", first in window %s", words.Grouped(v.Window))
		}
		fmt.Fprintln(out)
		for _, event := range v.Events {
			fmt.Fprintln(out, "   ", words.Printable(event))
		}
	}
	fmt.Fprintln(out)
	for _, reason := range s.Inconclusive {
		fmt.Fprintln(out, "inconclusive:", words.Printable(reason))
	}
	fmt.Fprintf(out, "%s: %s\n", strings.ToUpper(string(s.Verdict)), words.Plural(s.Requests, "request"))
	return out.Flush()
}
