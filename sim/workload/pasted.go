package workload

import (
	"regexp"
	"strings"
)

// unquote removes the marks with which mail quotes a line, and counts them. Web archives of mail escape them.
func unquote(text string) (rest string, depth int) {
	for ; ; depth++ {
		text = strings.TrimSpace(text)
		rest, quoted := strings.CutPrefix(text, ">")
		if !quoted {
			rest, quoted = strings.CutPrefix(text, "&gt;")
		}
		if !quoted {
			return text, depth
		}
		text = rest
	}
}

// elision is what people put where they have cut lines out: "...", "[..]", "<snip>" and the like.
var elision = regexp.MustCompile(`(?i)^[-\[<( ]*(?:\.[. ]*\.|…+|[. ]*snip(?:ped)?[. ]*)[-\]>) ]*$`)

func isElision(text string) bool {
	// The test for a digit spares most lines of a trace the slower one.
	return !isDigits(text[:1]) && elision.MatchString(text)
}

// eventAfterNotice finds an event, whose major number is three columns wide, after other text.
var eventAfterNotice = regexp.MustCompile(`^(.+)([ \d]{2}\d,\d+ +\d+ +\d+ +\d+\.\d{9} .*)`)

// trimTerminalNoise removes two things that can precede an event on its line. A terminal echoes
// Ctrl-C as ^C. blkparse buffers its "Input file" notices separately from the events, and with
// many CPUs one notice is cut off by the first event.
func trimTerminalNoise(text string) string {
	const notice = "Input file "
	if strings.HasPrefix(text, notice[:1]) {
		if m := eventAfterNotice.FindStringSubmatch(text); m != nil && (strings.HasPrefix(m[1], notice) || strings.HasPrefix(notice, m[1])) {
			return m[2]
		}
	}
	return strings.TrimPrefix(text, "^C")
}
