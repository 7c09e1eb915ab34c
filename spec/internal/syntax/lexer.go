package syntax

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	symbolToken
)

type token struct {
	Place
	kind   tokenKind
	text   string
	number uint64
	spaced bool // white space or a comment comes before it
}

func (t token) String() string {
	if t.kind == endToken {
		return "the end of the file"
	}
	return quote(t.text)
}

// quote keeps a message short whatever the source holds.
func quote(text string) string {
	const longest = 40
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return strconv.Quote(text)
}

// symbols has each symbol before any that is a prefix of it.
var symbols = []string{"->", "..", "<=", ">=", "!=", "=", "<", ">", "+", "-", "(", ")", "[", "]", "{", "}", ","}

// lex splits normalised text into tokens, the last of which is an endToken.
func lex(text string) ([]token, *Error) {
	var tokens []token
	end := Place{1, 1}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line, _, _ = strings.Cut(line, "--")
		place, spaced := Place{number, 1}, true
		for line != "" {
			if r, size := utf8.DecodeRuneInString(line); isSpace(r) {
				line, spaced = line[size:], true
				place.Column++
				continue
			}
			t, err := firstToken(line, place)
			if err != nil {
				return nil, err
			}
			t.spaced, spaced = spaced, false
			tokens = append(tokens, t)
			line = line[len(t.text):]
			place.Column += len(t.text)
			end = place
		}
	}
	return append(tokens, token{Place: end}), nil
}

func firstToken(line string, place Place) (token, *Error) {
	switch {
	case isLetter(line[0]):
		return token{Place: place, kind: nameToken, text: firstWord(line)}, nil
	case isDigit(line[0]):
		return numberAt(firstWord(line), place)
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(line, symbol) {
			return token{Place: place, kind: symbolToken, text: symbol}, nil
		}
	}
	r, _ := utf8.DecodeRuneInString(line)
	if r == '#' || r == '/' {
		return token{}, errorAt(place, `unexpected character %q; a comment starts with "--"`, r)
	}
	return token{}, errorAt(place, "unexpected character %q", r)
}

// firstWord takes a dot only before a letter, so that `1..len` is three tokens.
func firstWord(line string) string {
	n := 0
	for n < len(line) && (isLetter(line[n]) || isDigit(line[n]) || line[n] == '.' && n+1 < len(line) && isLetter(line[n+1])) {
		n++
	}
	return line[:n]
}

func numberAt(text string, place Place) (token, *Error) {
	base := 10
	digits, hexadecimal := strings.CutPrefix(strings.ToLower(text), "0x")
	if hexadecimal {
		base = 16
	}
	number, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return token{}, errorAt(place, "%s is not a decimal or 0x number of at most 64 bits", quote(text))
	}
	return token{Place: place, kind: numberToken, text: text, number: number}, nil
}

// isSpace includes the invisible characters that pasting and joining files leave behind.
func isSpace(r rune) bool  { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' }
