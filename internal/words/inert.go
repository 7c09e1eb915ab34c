package words

import (
	"fmt"
	"strings"
	"unicode"
)

const maxLineBytes = 400

// Inert makes one short line of any text, which is safe on a terminal and in a CI log.
func Inert(text string) string {
	if len(text) > maxLineBytes {
		text = text[:maxLineBytes] + "..."
	}
	return Defuse(Printable(text))
}

var runnerCommands = strings.NewReplacer("##[", `##\x5b`, "##vso[", `##vso\x5b`)

// Defuse breaks up the commands that GitHub's and Azure's runners find anywhere in a line
// of a log. Those that begin with "::" count only at its start, where no driver's text comes.
func Defuse(text string) string { return runnerCommands.Replace(text) }

// InertJSON escapes what encoding/json lets through and a terminal or a CI runner would act on.
func InertJSON(text string) string {
	var out strings.Builder
	for _, r := range strings.NewReplacer("##[", `##\u005b`, "##vso[", `##vso\u005b`).Replace(text) {
		if r < 0x7f || r > 0xffff || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}
