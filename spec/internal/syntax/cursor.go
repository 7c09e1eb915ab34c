package syntax

import (
	"slices"
	"strings"
)

// cursor walks the tokens. After the first error it stays at the end of the
// file, so the parser unwinds with no test at each step.
type cursor struct {
	tokens []token
	at     int
	err    *Error
}

func (c *cursor) peek() token { return c.tokens[c.at] }
func (c *cursor) atEnd() bool { return c.peek().kind == endToken }

func (c *cursor) next() token {
	t := c.peek()
	if !c.atEnd() {
		c.at++
	}
	return t
}

func (c *cursor) accept(text string) bool {
	if c.peek().text != text {
		return false
	}
	c.at++
	return true
}

func (c *cursor) fail(place Place, format string, args ...any) {
	if c.err == nil {
		c.err = errorAt(place, format, args...)
		c.at = len(c.tokens) - 1
	}
}

// expect takes one of the given tokens, and returns its index among them.
func (c *cursor) expect(texts ...string) int {
	t := c.next()
	i := slices.Index(texts, t.text)
	if i >= 0 {
		return i
	}
	hint := ""
	if t.kind == nameToken {
		hint = suggestion(t.text, texts)
	}
	c.fail(t.Place, `expected "%s", found %s%s`, strings.Join(texts, `" or "`), t, hint)
	return 0
}

// name takes a word that is not a keyword.
func (c *cursor) name(what string) token {
	t := c.next()
	if t.kind != nameToken || slices.Contains(keywords, t.text) {
		c.fail(t.Place, "expected %s, found %s", what, t)
	}
	return t
}

func (c *cursor) unknown(t token, what string, candidates ...[]string) {
	if t.kind != nameToken || slices.Contains(keywords, t.text) {
		c.fail(t.Place, "expected a %s, found %s", what, t)
		return
	}
	c.fail(t.Place, "unknown %s %s%s", what, t, suggestion(t.text, slices.Concat(candidates...)))
}

// limit fails if one more would take count past most.
func (c *cursor) limit(count, most int, what string) {
	if count >= most {
		c.fail(c.peek().Place, "more than %d %s", most, what)
	}
}

// list parses items with commas between them.
func (c *cursor) list(item func()) {
	for count := 0; count == 0 || c.accept(","); count++ {
		c.limit(count, MaxItems, "items in one list")
		item()
	}
}

func (c *cursor) inClause() bool {
	return !c.atEnd() && !slices.Contains(sectionWords, c.peek().text)
}

// textSince returns the source from token start on, with each gap as one space.
func (c *cursor) textSince(start int) string {
	var text strings.Builder
	for i, t := range c.tokens[start:c.at] {
		if i > 0 && t.spaced {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
	}
	return text.String()
}
