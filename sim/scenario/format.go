package scenario

import (
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/plaintext"
)

// maxCommentBytes keeps a comment from taking a file over its limit.
const maxCommentBytes = 1 << 20

// String returns the text of the scenario's file. Settings at their default are left out.
func (s *Scenario) String() string {
	var out strings.Builder
	writeQuoted(&out, "#", s.Comment[:min(len(s.Comment), maxCommentBytes)])
	out.WriteString(scenarioFormat.Header() + "\n")

	defaultDevice, defaultMediator := Device{}.Filled(), Mediator{}.Filled()
	writeSettings(&out, "device", s.Device.params(), defaultDevice.params())
	writeSettings(&out, "mediator", s.Mediator.params(), defaultMediator.params())
	for i := range s.Drivers {
		writeSettings(&out, "driver", s.Drivers[i].params(), nil)
	}
	for _, name := range s.Recorded {
		out.WriteString("recorded " + name + "\n")
	}
	writeSettings(&out, "needs", []param{word("CHECK", &s.Needs).as(optional)}, nil)
	writeSettings(&out, "skips", []param{skipped(&s.Skips).as(optional)}, nil)
	writeSettings(&out, "violates", []param{word("CHECK", &s.Violates).as(optional)}, nil)
	out.WriteString("\n")
	for i := range s.Steps {
		out.WriteString(s.Steps[i].String() + "\n")
	}
	if len(s.Messages) > 0 {
		out.WriteString("\n")
	}
	for i := range s.Messages {
		out.WriteString(s.Messages[i].String() + "\n")
	}
	if s.Spec != "" {
		out.WriteString("\n")
		writeQuoted(&out, "|", s.Spec)
	}
	return out.String()
}

// String returns the step as a line of a file.
func (s Step) String() string {
	return strings.Join(append([]string{s.Verb.String()}, formatParams(s.params())...), " ")
}

func writeSettings(out *strings.Builder, first string, params, defaults []param) {
	usual := formatParams(defaults)
	words := slices.DeleteFunc(formatParams(params), func(w string) bool { return slices.Contains(usual, w) })
	if len(words) > 0 {
		out.WriteString(first + " " + strings.Join(words, " ") + "\n")
	}
}

// writeQuoted marks every line of the text, so that none of it can read as a step.
func writeQuoted(out *strings.Builder, mark, text string) {
	for line := range strings.Lines(plaintext.WithLF(strings.ToValidUTF8(text, "\ufffd"))) {
		out.WriteString(strings.TrimSpace(mark+" "+line) + "\n")
	}
}
