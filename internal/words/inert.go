package words

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

const maxLineBytes = 400

// Inert makes one short line of any text, which is safe on a terminal and in a CI log.
func Inert(text string) string {
	if len(text) > maxLineBytes {
		text = text[:maxLineBytes] + "..."
	}
	return Defuse(Printable(text))
}

// Defuse breaks up the commands that GitHub's and Azure's runners find in a log: with "::" at
// the start of a line, which may be indented, and with "##" anywhere.
func Defuse(text string) string {
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		text = strings.Replace(text, ":", `\x3a`, 1)
	}
	return logCommands.Replace(text)
}

var logCommands = strings.NewReplacer("##[", `##\x5b`, "##vso[", `##vso\x5b`)

// InertJSON escapes what encoding/json lets through and a terminal or a CI runner would act on.
func InertJSON(text string) string {
	var out strings.Builder
	for _, r := range strings.NewReplacer("##[", `##\u005b`, "##vso[", `##vso\u005b`).Replace(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// WriteJSON writes one indented value, through [InertJSON].
func WriteJSON(w io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, InertJSON(string(text))+"\n")
	}
	return err
}

// Fenced makes a block of Markdown in which any text stays text.
func Fenced(text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + "text\n" + strings.TrimRight(text, "\n") + "\n" + fence
}
