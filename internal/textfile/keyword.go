package textfile

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// CutKeyword separates a line's first word, in lower case, from the rest, at a space, a colon or an equals sign.
func CutKeyword(line string) (keyword, rest string) {
	end := strings.IndexFunc(line+" ", func(r rune) bool { return unicode.IsSpace(r) || r == ':' || r == '=' })
	keyword, rest = strings.ToLower(line[:end]), strings.TrimSpace(line[end:])
	if strings.HasPrefix(rest, ":") || strings.HasPrefix(rest, "=") {
		rest = strings.TrimSpace(rest[1:])
	}
	return keyword, rest
}

// List returns the words before a # comment. They may be separated by commas.
func List(text string) []string {
	text, _, _ = strings.Cut(text, "#")
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == ',' })
}

// HeaderWords splits the header of a format whose lines start with a keyword.
func HeaderWords(line string) []string {
	keyword, rest := CutKeyword(line)
	return append([]string{keyword}, List(strings.ToLower(rest))...)
}

// IsProse reports whether a line is UTF-8, with no control character but tabs.
func IsProse(line string) bool {
	return utf8.ValidString(line) && !strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}
