package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/textfile"
)

// listFile is a file of groups. Each is a line "HEADING: REASON", and then indented names.
type listFile struct {
	path     string
	format   textfile.Format
	headings []string
}

// entry is a name in a listFile.
type entry struct {
	name, heading string
	line          int
}

func (f listFile) parse(data []byte) (entries []entry, err error) {
	text, err := plaintext.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	var heading, reason string
	_, line, err := f.format.ParseLines(text, strings.Fields, func(number int, line string) error {
		switch name := strings.TrimSpace(line); {
		case strings.HasPrefix(line, name):
			if heading, reason, _ = strings.Cut(name, ": "); !slices.Contains(f.headings, heading) || reason == "" {
				return fmt.Errorf("expected `HEADING: REASON`, with one of the headings %q", f.headings)
			}
		case heading == "":
			return fmt.Errorf("%s comes before any reason", name)
		case slices.ContainsFunc(entries, func(e entry) bool { return e.name == name }):
			return fmt.Errorf("%s is listed twice", name)
		default:
			entries = append(entries, entry{name, heading, number})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", f.path, line, err)
	}
	return entries, nil
}

func (f listFile) complaint(e entry, what string) string {
	return fmt.Sprintf("%s:%d: %s %s", f.path, e.line, e.name, what)
}
